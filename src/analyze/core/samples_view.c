#include "analyze/core/all_views.h"

enum { TRACK = 1, STACK = 8 };

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_FIRST, "the training process"},
    {"track", UNIT_TEXT, FOLD_FIRST, "process/thread"},
    {"time_ns", UNIT_TIME, FOLD_FIRST, "when the sample was scheduled"},
    {"weight_ns", UNIT_DURATION, FOLD_FIRST, "how much time this sample represents"},
    {"state", UNIT_TEXT, FOLD_FIRST, "python, framework, numeric, driver, native or waiting"},
    {"function", UNIT_TEXT, FOLD_FIRST, "the innermost Python function"},
    {"file", UNIT_TEXT, FOLD_FIRST, "its source file"},
    {"line", UNIT_ID, FOLD_FIRST, "the line that was running"},
    {"stack", UNIT_TEXT, FOLD_FIRST, "the Python stack, innermost first, joined by ';'"},
};

static bool next(const Scope *scope, size_t *row) {
    const Capture *capture = scope->capture;
    while (*row < capture->samples.count && !interval_holds(scope_window(scope), capture->samples.items[*row].time))
        ++*row;
    return *row < capture->samples.count;
}

static bool cell(Scope *scope, size_t row, size_t column, Value *value) {
    const Sample *sample = &scope->capture->samples.items[row];
    if (column == TRACK) return scope_track_name(scope, sample->track, value);
    scope->text.count = 0;
    if (column == STACK) TRY(scope_write_stack(scope, sample->stack));
    const Frame *frame = sample->stack == NO_ROW ? NULL : stack_frame(scope->capture, sample->stack);
    Value values[] = {scope_rank(scope),
                      NO_VALUE,
                      scope_time(scope, sample->time),
                      integer(sample->weight),
                      word(state_name(sample->state)),
                      FRAME_VALUES(scope, frame),
                      text_or_null(buffer_str(&scope->text))};
    *value = values[column];
    return true;
}

const View samples_view = {.name = "samples",
                           .help = "every sample of a Python stack",
                           VIEW_COLUMNS(columns),
                           .order = "rank time_ns",
                           .next = next,
                           .cell = cell,
                           .empty = "Stack samples need `stepscope record`."};
