#include "rules/argument.h"
#include "rules/readings.h"

#include <inttypes.h>

// A GPU below this share is more likely no part of the job.
#define UNUSED 0.02

typedef struct {
    Row busiest, idlest, unused; // the last has no table when all are in use
    double most, least, unused_load;
} Spread;

static void widen(Spread *spread, Row row, double load) {
    if (load < UNUSED) {
        spread->unused = row;
        spread->unused_load = load;
        return;
    }
    if (!(load <= spread->most)) spread->busiest = row;
    if (!(load >= spread->least)) spread->idlest = row;
    spread->most = fmax(spread->most, load);
    spread->least = fmin(spread->least, load);
}

// By the time of their own kernels, since a GPU that waits in a collective counts as busy.
static Spread spread_in_traces(const Case *facts) {
    Spread spread = {.most = NAN, .least = NAN};
    double longest = 0;
    EACH_ROW(row, whole(facts, "device")) longest = fmax(longest, row_real(row, "span_ns"));
    EACH_ROW(row, whole(facts, "device")) {
        if (longest > 0) widen(&spread, row, row_real(row, "compute_ns") / longest);
    }
    return spread;
}

static Spread spread_in_readings(const Case *facts) {
    Spread spread = {.most = NAN, .least = NAN};
    EACH_READING(row, facts, "gpu_utilization") {
        if (row_integer(row, "samples") >= LEAST_READINGS) widen(&spread, row, row_real(row, "mean") / 100);
    }
    return spread;
}

static const char *name_device(const Case *facts, Row row) {
    if (row_integer(row, "rank") == UNKNOWN) return source_of(facts, row);
    return text_format(facts->arena, "device %" PRId64 " of rank %" PRId64, row_integer(row, "device"),
                       row_integer(row, "rank"));
}

static bool check(Case *facts) {
    if (facts->report->steps) return true;
    Spread spread = has_device(facts) ? spread_in_traces(facts) : spread_in_readings(facts);
    if (spread.unused.table && !is_worth_a_look(facts, spread.most - spread.least)) {
        spread.idlest = spread.unused;
        spread.least = spread.unused_load;
    }
    double gap = spread.most - spread.least;
    if (!is_worth_a_look(facts, gap)) return true;
    const char *busiest = name_device(facts, spread.busiest), *idlest = name_device(facts, spread.idlest);
    TRY(busiest && idlest);
    Finding finding = {
        .cause = "load_imbalance",
        .summary = text_format(facts->arena, "The GPUs' load is uneven: %s works %.0f%% of the time, and %s %.0f%%",
                               busiest, 100 * spread.most, idlest, 100 * spread.least),
        .action = "Give each the same work: a process for each GPU rather than DataParallel, batches of equal length, "
                  "and even stages",
        .reason = "the others wait for the busiest; with steps, `stepscope record` would tell what that costs",
        .location.line = UNKNOWN,
        .rank = facts->ranks.count > 1 ? row_integer(spread.busiest, "rank") : UNKNOWN,
        .speedup = NO_SPEEDUP,
        .view = has_device(facts) ? "device" : NULL,
        .evidence = {{"highest_utilization", real(spread.most)},
                     {"lowest_utilization", real(spread.least)},
                     {"busiest", word(busiest)},
                     {"idlest", word(idlest)}},
        .is_symptom = spread.least < UNUSED};
    return conclude(facts, gap, finding);
}

const Rule load_imbalance_rule = {
    .name = "load_imbalance",
    .help = "some GPUs work much more than others, where there are no steps to compare",
    .view = "system_by_phase",
    .whole_views = "system_by_phase",
    .needs_no_ranks = true,
    .parameters = {{"warn_gap", 0.3, 0, 1, "warn when two GPUs' shares of busy time differ by this much"},
                   {"info_gap", 0.15, 0, 1, "mention it from this difference"}},
    .check = check};
