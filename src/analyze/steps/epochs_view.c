#include "analyze/core/all_views.h"
#include "analyze/steps/loop.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"capture", UNIT_ID, FOLD_KEY, "which of the rank's restarts, from 0"},
    {"epoch", UNIT_ID, FOLD_KEY,
     "the framework's epoch number, or else a count of passes over the training data from 0"},
    {"start_ns", UNIT_TIME, FOLD_MIN, "when its first step began"},
    {"duration_ns", UNIT_DURATION, FOLD_SUM, "its duration, including the validation after it"},
    {"eval_ns", UNIT_DURATION, FOLD_SUM, "the time of that validation"},
    {"steps", UNIT_COUNT, FOLD_SUM, "training steps"},
    {"samples", UNIT_COUNT, FOLD_SUM, "training samples"},
    {"tokens", UNIT_COUNT, FOLD_SUM, "training tokens, padding included"},
};

static bool map(Scope *scope, Table *rows) {
    Interval selected;
    TRY(scope_loop(scope, &selected));
    const Steps *steps = &scope->analysis->loop->steps;
    for (size_t i = 0; i < steps->count; i++) {
        const Step *step = &steps->items[i];
        int64_t length = interval_length(step->time);
        if (step->epoch == UNKNOWN || !interval_holds(selected, step->time.start)) continue;
        TRY(table_add(rows, scope_rank(scope), integer(scope->analysis->number), integer(step->epoch),
                      scope_time(scope, step->time.start), integer(length), integer(step->is_eval ? length : 0),
                      integer(!step->is_eval), step->is_eval ? NO_VALUE : integer(step->samples),
                      step->is_eval || !step->tokens ? NO_VALUE : integer(step->tokens)));
    }
    return true;
}

const View epochs_view = {
    .name = "epochs",
    .help = "each pass over the training data",
    VIEW_COLUMNS(columns),
    .order = "rank capture epoch",
    .map = map,
    .empty = "Epochs need a job with a trainer, a DataLoader or a tf.data dataset, run under `stepscope record`."};
