#include "rules/sagemaker/common.h"

enum { STDDEV = 1, MODE, N_OUTLIERS };
enum { ANY_MODE, TRAIN, EVAL, PREDICT, GLOBAL };
enum { LEAST_STEPS = 100 };

typedef struct {
    int64_t rank;
    const char *mode;
    size_t steps, outliers;
    double mean, deviation, longest, excess;
} Tally;

static void tally_lengths(const RealVec *lengths, double deviations, Tally *tally) {
    double count = (double)lengths->count, variance = 0;
    for (size_t i = 0; i < lengths->count; i++) tally->mean += lengths->items[i];
    tally->mean /= count;
    for (size_t i = 0; i < lengths->count; i++) variance += pow(lengths->items[i] - tally->mean, 2) / count;
    tally->steps = lengths->count;
    tally->deviation = sqrt(variance);
    for (size_t i = 0; i < lengths->count; i++) {
        if (lengths->items[i] <= tally->mean + deviations * tally->deviation) continue;
        tally->outliers++;
        tally->longest = fmax(tally->longest, lengths->items[i]);
        tally->excess += (lengths->items[i] - tally->mean) / (tally->mean * count);
    }
}

// A rank's rows are adjacent.
static bool find_worst(const Case *facts, const char *mode, Tally *worst) {
    RealVec lengths = {0};
    EACH_ROW(row, whole(facts, "steps")) {
        if (row_is(row, "mode", mode) )
            TRY(vec_push(facts->arena, &lengths, row_real(row, "duration_ns")));
        Tally tally = {row_integer(row, "rank"), mode};
        if (row_integer((Row){row.table, row.index + 1}, "rank") == tally.rank) continue;
        if (lengths.count > LEAST_STEPS) tally_lengths(&lengths, facts->parameters[STDDEV], &tally);
        if (tally.outliers > worst->outliers) *worst = tally;
        lengths.count = 0;
    }
    return true;
}

static bool check_mode(Case *facts, const char *mode) {
    Tally worst = {0};
    TRY(find_worst(facts, mode, &worst));
    if ((double)worst.outliers <= facts->parameters[N_OUTLIERS]) return true;
    Finding finding = {
        .cause = "outliers",
        .summary = text_format(facts->arena, "%zu of %zu %s steps are over %g standard deviations longer than the mean",
                               worst.outliers, worst.steps, mode, facts->parameters[STDDEV]),
        .action = "See what was different in them with `stepscope show outliers`",
        .reason = "stalls like these often come from saving, collecting garbage or a new epoch",
        .rank = facts->ranks.count > 1 ? worst.rank : UNKNOWN,
        .evidence = {{"mode", word(mode)},
                     {"number_of_outliers", count_of(worst.outliers)},
                     {"steps", count_of(worst.steps)},
                     {"mean_ns", real(worst.mean)},
                     {"stddev_ns", real(worst.deviation)},
                     {"max_ns", real(worst.longest)}}};
    // Slow validation batches are no share of training, and a recording's own rule knows which steps to leave out.
return fire(facts, facts->report->is_coarse && !strcmp(mode, "train") ? worst.excess : 0, finding);
}

static bool check(Case *facts) {
    int mode = (int)facts->parameters[MODE];
    bool is_any = mode == ANY_MODE || mode == GLOBAL;
    if (facts->report->steps <= LEAST_STEPS && facts->report->budget[CAUSE_EVAL] == 0) return true;
    return (!(is_any || mode == TRAIN) || check_mode(facts, "train")) &&
           (!(is_any || mode == EVAL || mode == PREDICT) || check_mode(facts, "eval"));
}

const Rule step_outlier_rule = {
    .name = "StepOutlier",
    .help = "many steps are far longer than the mean",
    .view = "steps",
    .parameters = {SCAN_INTERVAL_PARAMETER,
                   {"stddev", 3, 0, 1e6, "an outlier is this many standard deviations above the mean"},
                   {"mode", ANY_MODE, ANY_MODE, GLOBAL, "the steps to look at", "None train eval predict global"},
                   {"n_outliers", 10, 0, 1e15, "fire above this many"}},
    .check = check};
