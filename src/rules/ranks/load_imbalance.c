#include "rules/core/findings.h"
#include "rules/core/readings.h"

#include <inttypes.h>

// A GPU below this share is more likely no part of the job.
#define UNUSED 0.02
#define LEAST_WAITING 0.05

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

// Of one process's GPUs, the budget has the time in which some wait for the others.
static bool has_several_gpus_in_a_process(const Case *facts) {
    int64_t previous = UNKNOWN;
    EACH_ROW(row, whole(facts, "device")) {
        if (!(row_real(row, "compute_ns") > 0)) continue;
        if (row_integer(row, "rank") == previous) return true;
        previous = row_integer(row, "rank");
    }
    return false;
}

static bool check_within_process(Case *facts, Stake stake) {
    Spread spread = spread_in_traces(facts);
    bool is_uneven = spread.most > 1.25 * spread.least;
    const char *busiest = name_device(facts, spread.busiest), *idlest = name_device(facts, spread.idlest);
    TRY(busiest && idlest);
    Finding finding = state_stake(facts, CAUSE_STRAGGLER, &stake, NULL);
    finding.cause = "load_imbalance";
    finding.view = "device";
    finding.summary =
        text_format(facts->arena, "The GPUs of one process idle for %.0f%% of their time while another of them works",
                    100 * stake.share);
    finding.action =
        is_uneven ? "Give each GPU the same work: batches of equal size, even stages, and the loss on each of them"
        : runs_on_torch(facts)
            ? "Use one process for each GPU, with DistributedDataParallel, or split the batch into micro-batches"
            : "Launch the work of all GPUs before waiting for any, or split the batch into micro-batches";
    finding.reason = is_uneven
                         ? text_format(facts->arena, "the load is uneven: %s works %.0f%% of the time, and %s %.0f%%",
                                       busiest, 100 * spread.most, idlest, 100 * spread.least)
                         : "the load is even, but they take turns";
    finding.speedup = predict_removal(facts, CAUSE_STRAGGLER, 1);
    add_evidence(facts, &finding, "highest_utilization", real(spread.most));
    add_evidence(facts, &finding, "lowest_utilization", real(spread.least));
    add_evidence(facts, &finding, "busiest", word(busiest));
    add_evidence(facts, &finding, "idlest", word(idlest));
    return add_finding(facts, finding);
}

static bool check(Case *facts) {
    if (facts->ranks.count && !was_told_by(facts, "straggler") && !was_told_by(facts, "pipeline_bubble")) {
        Stake stake = stake_of(facts, CAUSE_STRAGGLER);
        if (stake.steady_share >= LEAST_WAITING && has_several_gpus_in_a_process(facts))
            return check_within_process(facts, stake);
    }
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
        .action = "Give each the same work: one process for each GPU, batches of equal length, "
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
    .help = "some GPUs work much more than others, or they take turns",
    .view = "system_by_phase",
    .whole_views = "system_by_phase",
    .needs_no_ranks = true,
    .parameters = {{"warn_gap", 0.3, 0, 1, "warn when two GPUs' shares of busy time differ by this much"},
                   {"info_gap", 0.15, 0, 1, "mention it from this difference"}},
    .check = check};
