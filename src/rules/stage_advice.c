#include "rules/stage_advice.h"

static const struct {
    const char *kinds, *action, *reason;
} remedies[] = {
    {"Map", "Pass num_parallel_calls=tf.data.AUTOTUNE to map(), and end the pipeline with prefetch(tf.data.AUTOTUNE)",
     "the function is applied to one element at a time"},
    {"ParallelMap ParallelMapV2 MapAndBatch ParseExample",
     "Raise num_parallel_calls in map(), or cache() its results if they are the same in each epoch",
     "the mapped function is too slow for the calls that run at once; Python code in it runs on one core at most"},
    {"Interleave FlatMap", "Use interleave() with num_parallel_calls=tf.data.AUTOTUNE",
     "the inner datasets are opened and read one after another"},
    {"Generator",
     "Make the batches in several processes, or move the generator's work into map() with num_parallel_calls",
     "a Python generator makes one element at a time"},
    {"TFRecord TextLine FixedLengthRecord FixedLengthRecordV2 CSV ArrayRecord",
     "Read several files at once, with num_parallel_reads or interleave(), or copy them to a local disk",
     "the loop waits for the files"},
    {"Shuffle ShuffleAndRepeat", "Use a smaller shuffle buffer, or put repeat() before shuffle() so that it stays full",
     "the loop waits while the buffer fills"},
    {"Prefetch Root Model", "Profile more steps, and see `stepscope show pipeline`",
     "the work that the loop waited for began before the profile did"},
    {NULL, "Put cache() after that stage, or run sharded copies of the pipeline through interleave()",
     "the stage handles one element at a time"},
};

static Str words(const Table *table, size_t row, const char *column) {
    return table_text(table, row, table_column(table, column));
}

static double figure(const Table *table, size_t row, const char *column) {
    return table_real(table, row, table_column(table, column));
}

bool advise_stage(Case *facts, const RankBudget *rank, Finding *finding) {
    const Table *stages = &facts->tables[ALL_PIPELINE];
    size_t row = 0, remedy = 0;
    while (row < stages->row_count &&
           !(figure(stages, row, "rank") == (double)rank->rank && figure(stages, row, "slowest") > 0))
        row++;
    if (row == stages->row_count) return true;
    Str kind = words(stages, row, "kind");
    while (remedies[remedy].kinds && !str_is_any(kind, remedies[remedy].kinds)) remedy++;
    // TensorFlow fuses a plain map() with the batch() after it, into a stage that may still run one call at a time.
    if (str_is(kind, "MapAndBatch") && figure(stages, row, "parallelism") == 1) remedy = 0;
    const char *path = text_copy(facts->arena, words(stages, row, "stage"));
    double share = figure(stages, row, "share");
    finding->summary = text_format(facts->arena, "%s, %.0f%% of it in tf.data's %.*s stage", finding->summary,
                                   100 * share, STR_ARGS(kind));
    finding->action = remedies[remedy].action;
    finding->reason = text_format(facts->arena, "%s. A profile does not show the cores, so the gain assumes enough",
                                  remedies[remedy].reason);
    finding->speedup = predict(facts, CAUSE_INPUT, 0.8 * share, 0.3 * share, 1);
    finding->evidence[2] = (Evidence){"stage", word(path)};
    finding->evidence[3] = (Evidence){"stage_share", real(share)};
    finding->evidence[4] = (Evidence){0};
    return path != NULL;
}
