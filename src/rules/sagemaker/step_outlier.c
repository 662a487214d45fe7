#include "rules/sagemaker/common.h"

enum { STDDEV = 1, MODE, N_OUTLIERS };
enum { ANY_MODE, TRAIN, EVAL, PREDICT, GLOBAL };
enum { LEAST_STEPS = 100 };

typedef struct {
    int64_t rank;
    const char *mode;
    size_t steps, outliers;
    double mean, deviation, longest, excess;
} OutlierCount;

static bool is_in(Row row, const OutlierCount *tally) {
    return row_integer(row, "rank") == tally->rank && row_is(row, "mode", tally->mode);
}

static double length_of(Row row) { return row_real(row, "total_ns") / row_real(row, "steps"); }

// Takes the rows of one rank and mode, which are adjacent. Returns the row after them.
static Row tally_lengths(Row first, double deviations, OutlierCount *tally) {
    double total = 0, variance = 0;
    Row row;
    for (row = first; is_in(row, tally); row.index++) {
        tally->steps += (size_t)row_integer(row, "steps");
        total += row_real(row, "total_ns");
    }
    tally->mean = total / (double)tally->steps;
    for (row = first; is_in(row, tally); row.index++)
        variance += row_real(row, "steps") * pow(length_of(row) - tally->mean, 2) / (double)tally->steps;
    tally->deviation = sqrt(variance);
    for (row = first; is_in(row, tally); row.index++) {
        if (length_of(row) <= tally->mean + deviations * tally->deviation) continue;
        tally->outliers += (size_t)row_integer(row, "steps");
        tally->longest = length_of(row);
        tally->excess += row_real(row, "steps") * (length_of(row) - tally->mean) / total;
    }
    return row;
}

static OutlierCount find_worst(const RuleContext *context, const char *mode) {
    OutlierCount worst = {0};
    for (Row row = {whole(context, "steps_by_length"), 0}; row_exists(row);) {
        OutlierCount tally = {row_integer(row, "rank"), mode};
        row = is_in(row, &tally) ? tally_lengths(row, context->parameters[STDDEV], &tally)
                                 : (Row){row.table, row.index + 1};
        if (tally.steps > LEAST_STEPS && tally.outliers > worst.outliers) worst = tally;
    }
    return worst;
}

static bool check_mode(RuleContext *context, const char *mode) {
    OutlierCount worst = find_worst(context, mode);
    if ((double)worst.outliers <= context->parameters[N_OUTLIERS]) return true;
    Finding finding = {.cause = "outliers",
                       .summary = text_format(
                           context->arena, "%zu of %zu %s steps are over %g standard deviations longer than the mean",
                           worst.outliers, worst.steps, mode, context->parameters[STDDEV]),
                       .action = "See what was different in them with `stepscope show outliers`",
                       .reason = "stalls like these often come from saving, collecting garbage or a new epoch",
                       .rank = context->ranks.count > 1 ? worst.rank : UNKNOWN,
                       .evidence = {{"mode", word(mode)},
                                    {"number_of_outliers", count_of(worst.outliers)},
                                    {"steps", count_of(worst.steps)},
                                    {"mean_ns", real(worst.mean)},
                                    {"stddev_ns", real(worst.deviation)},
                                    {"max_ns", real(worst.longest)}}};
    // Slow validation batches are no share of training, and a recording's own rule knows which steps to leave out.
    return fire(context, context->report->is_coarse && !strcmp(mode, "train") ? worst.excess : 0, finding);
}

static bool check(RuleContext *context) {
    int mode = (int)context->parameters[MODE];
    bool is_any = mode == ANY_MODE || mode == GLOBAL;
    return (!(is_any || mode == TRAIN) || check_mode(context, "train")) &&
           (!(is_any || mode == EVAL || mode == PREDICT) || check_mode(context, "eval"));
}

const Rule step_outlier_rule = {
    .name = "StepOutlier",
    .help = "many steps are far longer than the mean",
    .view = "steps_by_length",
    .whole_views = "steps_by_length",
    .parameters = {SCAN_INTERVAL_PARAMETER,
                   {"stddev", 3, 0, 1e6, "an outlier is this many standard deviations above the mean"},
                   {"mode", ANY_MODE, ANY_MODE, GLOBAL, "the steps to look at", "None train eval predict global"},
                   {"n_outliers", 10, 0, 1e15, "fire above this many outliers"}},
    .check = check};
