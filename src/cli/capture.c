#include "base/clock.h"
#include "base/files.h"
#include "base/json/tokens.h"
#include "base/json/writer.h"
#include "base/numbers.h"
#include "log/control.h"
#include "render/words.h"
#include "supervisor/running_job.h"

#include <inttypes.h>
#include <unistd.h>

enum { DEFAULT_COUNT = 3, DEFAULT_TIMEOUT_S = 60 };

// A process answers within a second unless it is suspended.
#define ANSWER_TIME (5 * SECOND)
// For a request to reach ranks that are looking out for one.
#define DELIVERY_TIME (200 * MILLISECOND)

static const Option options[] = {{"count", 0, "N", "number of steps to profile (default: 3)"},
                                 {"timeout", 0, "S", "seconds to wait for those steps (default: 60)"},
                                 {0}};

// Empty if there is none.
static Str take_answer(LiveJob *job, const LiveProcess *process) {
    Buffer text = {0};
    if (!process->answer || !read_file(job->arena, process->answer, &text)) return STR("");
    unlink(process->answer);
    return buffer_str(&text);
}

// Collectives can be compared only if all ranks take the same steps, so the window starts at one that none will have
// passed. UNKNOWN for ranks that are not in step with each other, which start when they can.
static int64_t agree_on_step(LiveJob *job, int64_t elapsed) {
    int64_t least = INT64_MAX, most = 0, margin = 1;
    for (size_t i = 0; i < job->processes.count; i++) {
        Str answer = take_answer(job, &job->processes.items[i]);
        int64_t step = parse_integer(json_member(answer, "step")),
                step_ns = parse_integer(json_member(answer, "step_ns"));
        least = min_i64(least, max_i64(step, 0));
        most = max_i64(most, step);
        if (step_ns > 0) margin = max_i64(margin, 1 + (elapsed + DELIVERY_TIME + step_ns / 2) / step_ns);
    }
    return job->processes.count > 1 && most - least <= 2 * margin ? add_capped(most, margin) : UNKNOWN;
}

static bool find_first_step(LiveJob *job, int64_t *first_step, Error *error) {
    const char *request;
    int64_t asked_at = monotonic_ns();
    TRY(send_request(job, WHERE_PREFIX, "", STR(""), &request, error));
    bool done = await_answers(job, ANSWERS_FOLDER, request, ".json",
                              min_i64(asked_at + ANSWER_TIME, max_i64(job->deadline, asked_at + SECOND)));
    withdraw_request(job, request);
    TRY(done && check_answers(job, error));
    size_t kept = 0;
    for (size_t i = 0; i < job->processes.count; i++)
        if (job->processes.items[i].answer) job->processes.items[kept++] = job->processes.items[i];
    job->processes.count = kept;
    *first_step = agree_on_step(job, monotonic_ns() - asked_at);
    return true;
}

// Sets `is_taken` if the rank has the window, or will have.
static bool tell_outcome(LiveJob *job, const LiveProcess *process, int64_t count, bool *is_taken) {
    Str answer = take_answer(job, process), refusal = json_unquoted(json_member(answer, "refusal"));
    int64_t first = parse_integer(json_member(answer, "first_step"));
    bool is_pending = !process->answer && is_still_running(job, process);
    const char *who = describe_process(job, process), *line;
    TRY(who);
    if (is_pending)
        line = text_format(job->arena, "%s has the request, but has not finished those steps yet", who);
    else if (first == UNKNOWN)
        line = text_format(job->arena, "%s profiled no steps: %.*s", who,
                           STR_ARGS(refusal.length ? refusal : STR("it has ended")));
    else if (str_is(json_member(answer, "is_whole"), "true"))
        line = text_format(job->arena, "%s saved steps %" PRId64 ":%" PRId64, who, first, add_capped(first, count));
    else
        line = text_format(job->arena, "%s saved from step %" PRId64 " to its end", who, first);
    TRY(line);
    print_printable(stdout, line);
    puts("");
    *is_taken |= is_pending || first != UNKNOWN;
    return true;
}

static const char *describe_window(Arena *arena, int64_t first_step, int64_t count) {
    Json json = readable_json(0);
    json_open(&json, NULL, '{');
    json_put_integer(&json, "first_step", first_step);
    json_put_integer(&json, "count", count);
    json_close(&json, '}');
    const char *text = text_copy(arena, json_finish(&json));
    arena_free(&json.arena);
    return json.failed ? NULL : text;
}

static bool capture(Arguments *arguments, Error *error) {
    LiveJob job;
    int64_t count = DEFAULT_COUNT, first_step;
    TRY(option_number(arguments, "count", 1, 100000, &count, error) &&
        find_live_job(arguments, DEFAULT_TIMEOUT_S, true, &job, error) && find_first_step(&job, &first_step, error));
    const char *request, *bounds = describe_window(job.arena, max_i64(first_step, 0), count);
    // The request stays, as a rank reads it only between two steps.
    TRY(bounds && send_request(&job, CAPTURE_PREFIX, ".json", str(bounds), &request, error) &&
        await_answers(&job, ANSWERS_FOLDER, request, "", job.deadline));
    bool is_taken = false;
    for (size_t i = 0; i < job.processes.count; i++) TRY(tell_outcome(&job, &job.processes.items[i], count, &is_taken));
    return is_taken || fail(error, "%s: no rank profiled the steps", job.folder);
}

static int run(Arguments *arguments, Error *error) {
    if (capture(arguments, error)) return EXIT_DONE;
    if (!error->message[0]) error_set(error, "out of memory");
    return EXIT_BAD_INPUT;
}

const Command capture_command = {
    .name = "capture",
    .summary = "Runs the framework's profiler on the next steps of a running job.\n"
               "The trace is saved in the run. `stepscope show ops RUN` then lists its operators.",
    .usage = "RUN [options]",
    .examples = "  stepscope capture runs/baseline --count 5\n",
    .options = options,
    .usage_status = EXIT_BAD_INPUT,
    .run = run};
