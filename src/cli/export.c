#include "cli/reading.h"
#include "render/chrome_trace.h"

static const Option options[] = {{"output", 'o', "FILE", "the file to write; - for standard output"}, {0}};

typedef struct {
    Job *job;
    Question host_question;
    TraceWriter writer;
} Export;

static SpanChoice choose(const Scope *scope, uint32_t row) {
    if (scope_has_span(scope, row)) return SPAN_CHOSEN;
    bool runs_meanwhile = interval_length(interval_clip(span_interval(scope->capture, row), scope_window(scope))) > 0;
    return runs_meanwhile && is_device_work(span_kind(scope->capture, row)) ? SPAN_CONTEXT : SPAN_LEFT_OUT;
}

static bool write_selected(Arena *arena, Export *export, Member *member, TracePiece *piece) {
    Scope scope;
    uint8_t *choices = arena_new(arena, uint8_t, span_count(&member->capture));
    TRY(choices && scope_init(&scope, arena, &member->analysis,
                              member->rank == UNKNOWN ? &export->host_question : &export->job->question));
    for (uint32_t row = 0; row < span_count(&member->capture); row++) choices[row] = (uint8_t)choose(&scope, row);
    piece->choices = choices;
    piece->time = scope_window(&scope);
    const Loop *loop = find_loop(&member->analysis);
    TRY(loop);
    for (size_t i = 0; i < loop->steps.count && loop->steps.items[i].time.start < piece->time.start; i++)
        piece->first_step += !loop->steps.items[i].is_eval;
    return trace_write_piece(&export->writer, piece);
}

// The header lists every capture before any event, so there are two passes.
static bool visit_members(Export *export, bool writes_events, Error *error) {
    Run *run = &export->job->run;
    size_t index = 0;
    for (Member *member = run->members.items; member < run->members.items + run->members.count; member++) {
        if (!member_is_asked(run, member, &export->job->question.selection, true)) continue;
        TRY(member_acquire(run, member, error));
        TracePiece piece = {
            .capture = &member->capture, .index = index++, .rank = member->rank, .shift = member->shift};
        Arena arena = {0};
        bool done =
            writes_events ? write_selected(&arena, export, member, &piece) : trace_list_piece(&export->writer, &piece);
        arena_free(&arena);
        member_release(member);
        TRY(done);
    }
    return true;
}

static bool work(Job *job, Arguments *arguments, int *status, Error *error) {
    *status = EXIT_DONE;
    if (!option_value(arguments, "output")) return fail(error, "give the file to write with -o FILE");
    Export export = {.job = job};
    TRY(job_find_runs(job, arguments, 0, error) && job_open_run(job, error) &&
        question_for_hosts(&job->run, &job->question, &export.host_question, error) &&
        job_open_output(job, arguments, error));
    export.writer.out = job->out;
    bool done = trace_begin(&export.writer, job->run.origin) && visit_members(&export, false, error);
    if (done) trace_begin_events(&export.writer);
    done = done && visit_members(&export, true, error);
    if (done) trace_end(&export.writer);
    arena_free(&export.writer.arena);
    return done;
}

static int run(Arguments *arguments, Error *error) { return run_reading(arguments, work, error); }

const Command export_command = {
    .name = "export",
    .summary = "Writes all ranks as one clock-aligned timeline, in Chrome trace JSON.\n"
               "It has the system counters and the arrows from launches to kernels. Open it in Perfetto.",
    .usage = "PATH... -o FILE [options]",
    .examples = "  stepscope export logs/ -o timeline.json\n"
                "  stepscope export logs/ --steps 5:7 --ranks 0,1 -o two-steps.json\n",
    .options = options,
    .shared_options = reading_options,
    .usage_status = EXIT_BAD_INPUT,
    .run = run};
