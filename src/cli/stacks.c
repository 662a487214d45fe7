#include "base/clock.h"
#include "log/control.h"
#include "read/run/stack_dump.h"
#include "render/words.h"
#include "supervisor/running_job.h"

#include <inttypes.h>

enum { DEFAULT_TIMEOUT_S = 15 };

static const Option options[] = {{"timeout", 0, "S", "seconds to wait for answers (default: 15)"}, {0}};

static void print_thread(const DumpedThread *thread) {
    fputs("  thread ", stdout);
    print_printable(stdout, thread->name);
    puts(thread->is_stepping ? " (runs the loop)" : "");
    for (size_t i = 0; i < thread->frames.count; i++) {
        const DumpedFrame *frame = &thread->frames.items[i];
        fputs("    ", stdout);
        print_printable(stdout, frame->function);
        fputs(" (", stdout);
        print_printable(stdout, frame->file);
        if (frame->line != UNKNOWN) printf(":%" PRId64, frame->line);
        puts(")");
    }
}

static void print_dump(const char *who, const StackDump *dump) {
    print_printable(stdout, who);
    fputs(":", stdout);
    if (dump->step != UNKNOWN) printf(" step %" PRId64 ",", dump->step);
    if (dump->phase) {
        printf(" in %s (", dump->phase);
        print_printable(stdout, dump->phase_name);
    }
    fputs(dump->phase ? ")" : " between phases", stdout);
    if (dump->quiet_ns >= SECOND)
        printf(", no progress for %s", show_figure(integer(dump->quiet_ns), UNIT_DURATION).text);
    puts(dump->is_gil_held ? ", a native call holds the GIL" : "");
    for (size_t i = 0; i < dump->threads.count; i++) print_thread(&dump->threads.items[i]);
}

static bool ask_for_stacks(Arguments *arguments, Error *error) {
    LiveJob job;
    const char *request;
    TRY(find_live_job(arguments, DEFAULT_TIMEOUT_S, false, &job, error) &&
        send_request(&job, STACKS_PREFIX, "", STR(""), &request, error));
    bool done = await_answers(&job, STACKS_FOLDER, request, ".txt", job.deadline);
    withdraw_request(&job, request);
    TRY(done && check_answers(&job, error));
    for (size_t i = 0; i < job.processes.count; i++) {
        const LiveProcess *process = &job.processes.items[i];
        const char *who = describe_process(&job, process);
        StackDump dump;
        TRY(who);
        if (!process->answer) continue;
        if (!read_stack_dump(job.arena, process->answer, &dump, error)) return fail_within(error, process->answer);
        if (i) puts("");
        print_dump(who, &dump);
    }
    return true;
}

static int run(Arguments *arguments, Error *error) {
    if (ask_for_stacks(arguments, error)) return EXIT_DONE;
    if (!error->message[0]) error_set(error, "out of memory");
    return EXIT_BAD_INPUT;
}

const Command stacks_command = {.name = "stacks",
                                .summary =
                                    "Prints the Python stacks of every rank of a running job, even a stuck one.\n"
                                    "They are also saved in the run, for `stepscope show stacks`.",
                                .usage = "RUN [options]",
                                .examples = "  stepscope stacks runs/baseline\n",
                                .options = options,
                                .usage_status = EXIT_BAD_INPUT,
                                .run = run};
