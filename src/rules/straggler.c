#include "rules/argument.h"
#include "rules/slow_rank.h"

#include <inttypes.h>

// The rank that was the straggler of more than half the steps, or NULL.
static const RankBudget *find_culprit(const Case *facts, size_t *steps) {
    const Table *table = steady(facts, "stragglers");
    for (size_t i = 0; i < facts->ranks.count; i++) {
        *steps = 0;
        EACH_ROW(row, table) *steps += row_integer(row, "rank") == facts->ranks.items[i].rank;
        if (2 * *steps > table->row_count) return &facts->ranks.items[i];
    }
    return NULL;
}

static bool check(Case *facts) {
    size_t steps;
    const RankBudget *culprit = facts->ranks.count > 1 ? find_culprit(facts, &steps) : NULL;
    if (!culprit) return true;
    // Once it keeps up, the rank that now waits least sets the pace.
    double others = (double)facts->ranks.count - 1, share = 0, steady_share = 0, least_wait = 1;
    for (const RankBudget *rank = facts->ranks.items; rank <= &vec_last(&facts->ranks); rank++) {
        if (rank == culprit) continue;
        share += rank->whole[CAUSE_STRAGGLER] / rank->whole_loop / others;
        steady_share += rank->steady[CAUSE_STRAGGLER] / rank->steady_loop / others;
        least_wait = fmin(least_wait, rank->steady[CAUSE_STRAGGLER] / rank->steady_loop);
    }
    // It may be no slower than that one.
    if (least_wait < steady_share / 10 || !is_worth_a_look(facts, steady_share)) return true;
    Slowness slowness;
    TRY(explain_slowness(facts, culprit, &slowness));
    double gain = fmin(least_wait, 0.99), most = fmin(fmax(steady_share, gain), 0.99);
    // Work that is shared out does not go away: the others take their part of it.
    double likely = str_is_any(str(slowness.why), "samples tokens eval") ? gain * others / (others + 1) : gain;
    size_t all_steps = steady(facts, "stragglers")->row_count;
    Finding finding = {
        .cause = cause_name(CAUSE_STRAGGLER),
        .summary = text_format(facts->arena, "The other ranks wait for rank %" PRId64 " in %.0f%% of the loop",
                               culprit->rank, 100 * share),
        .action = slowness.action,
        .reason =
            text_format(facts->arena, "%s, and it came last in %zu of %zu steps", slowness.reason, steps, all_steps),
        .location = slowness.location,
        .rank = culprit->rank,
        .speedup = {1 / (1 - likely), 1 / (1 - likely / 2), 1 / (1 - most)},
        .evidence = {{"share", real(share)},
                     {"steady_share", real(steady_share)},
                     {"slow_cause", word(cause_name(slowness.cause))},
                     {"why", word(slowness.why)},
                     {"steps_as_straggler", count_of(steps)},
                     {"steps", count_of(all_steps)}}};
    return conclude(facts, steady_share, finding);
}

const Rule straggler_rule = {.name = "straggler",
                             .help = "the other ranks keep waiting for one rank",
                             .view = "stragglers",
                             .whole_views = "system_by_phase",
                             .steady_views = "stragglers hotspots steps_by_length",
                             .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                             .check = check};
