// The distribution of step times, which stays small however long the job is.
#include "analyze/loop.h"
#include "analyze/views/all.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"mode", UNIT_TEXT, FOLD_KEY, "train or eval"},
    {"length_ns", UNIT_DURATION, FOLD_KEY, "their duration, cut to four significant digits"},
    {"steps", UNIT_COUNT, FOLD_SUM, "how many took that long"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "their summed duration"},
    {"samples", UNIT_COUNT, FOLD_SUM, "in all of them"},
    {"tokens", UNIT_COUNT, FOLD_SUM, "in all of them, padding included"},
};

static int64_t cut_to_four_digits(int64_t length) {
    int64_t unit = 1;
    while (length / unit >= 10000) unit *= 10;
    return length - length % unit;
}

static bool map(Scope *scope, Table *rows) {
    Interval selected;
    TRY(scope_loop(scope, &selected));
    const Steps *steps = &scope->analysis->loop->steps;
    for (size_t i = 0; i < steps->count; i++) {
        const Step *step = &steps->items[i];
        int64_t length = interval_length(step->time);
        if (interval_holds(selected, step->time.start))
            TRY(table_add(rows, scope_rank(scope), word(step->is_eval ? "eval" : "train"),
                          integer(cut_to_four_digits(length)), integer(1), integer(length), integer(step->samples),
                          step->tokens ? integer(step->tokens) : NO_VALUE));
    }
    return true;
}

const View steps_by_length_view = {.name = "steps_by_length",
                                   .help = "how many steps took each time",
                                   VIEW_COLUMNS(columns),
                                   .order = "rank mode length_ns",
                                   .map = map,
                                   .empty = "The run has no steps."};
