#include "analyze/core/all_views.h"
#include "analyze/python/stack_weights.h"
#include "analyze/steps/loop.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"activity", UNIT_TEXT, FOLD_KEY, "import, framework (a call into the framework) or own (anything else)"},
    {"function", UNIT_TEXT, FOLD_KEY, "the function in the user's code"},
    {"file", UNIT_TEXT, FOLD_KEY, "its source file"},
    {"line", UNIT_ID, FOLD_KEY, "the line that was running"},
    {"self_ns", UNIT_DURATION, FOLD_SUM, "the time on this line, including the libraries that it calls"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "self_ns plus the time in the user's functions that it calls"},
    {"waiting_ns", UNIT_DURATION, FOLD_SUM, "the part of self_ns spent waiting, and not running on a core"},
};

typedef enum { OWN, FRAMEWORK, IMPORT, ACTIVITY_COUNT } Activity;

// Only what lies within the user's innermost frame counts: a module of theirs that works as it is imported is their
// own.
static Activity activity_of(const Capture *capture, uint32_t stack) {
    Activity activity = OWN;
    for (; stack != NO_ROW && !(stack_frame(capture, stack)->flags & FRAME_USER);
         stack = stack_caller(capture, stack)) {
        const Frame *frame = stack_frame(capture, stack);
        if (str_has(capture_text(capture, frame->file), "importlib._bootstrap")) return IMPORT;
        if (frame->flags & (FRAME_FRAMEWORK | FRAME_PROFILER)) activity = FRAMEWORK;
    }
    return activity;
}

static bool map(Scope *scope, Table *rows) {
    static const char *const names[ACTIVITY_COUNT] = {"own", "framework", "import"};
    const Capture *capture = scope->capture;
    const Loop *loop = find_loop(scope->analysis);
    size_t frames = capture->frames.count;
    LineTimes *weights = arena_new(scope->arena, LineTimes, ACTIVITY_COUNT * frames);
    TRY(loop && weights);
    if (!shows(&capture->facts, SHOWS_WHOLE_JOB) || loop->steps.count == 0) return true;
    for (size_t i = 0; i < capture->samples.count && capture->samples.items[i].time < loop->time.start; i++) {
        const Sample *sample = &capture->samples.items[i];
        if (sample->track == loop->track && interval_holds(scope->time, sample->time))
            weigh_stack(capture, sample->stack, (double)sample->weight, sample->state == STATE_WAITING,
                        weights + activity_of(capture, sample->stack) * frames);
    }
    for (size_t i = 0; i < ACTIVITY_COUNT * frames; i++) {
        const Frame *frame = &capture->frames.items[i % frames];
        if (weights[i].total > 0)
            TRY(table_add(rows, scope_rank(scope), word(names[i / frames]), FRAME_VALUES(scope, frame),
                          integer(llround(weights[i].self)), integer(llround(weights[i].total)),
                          integer(llround(weights[i].waiting))));
    }
    return true;
}

const View startup_view = {.name = "startup",
                           .help = "the lines of the user's code that take the time before the first step",
                           VIEW_COLUMNS(columns),
                           .order = "-self_ns -total_ns rank file line",
                           .map = map,
                           .empty = "Start-up needs `stepscope record`, and a job that reached its first step."};
