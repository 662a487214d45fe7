#include "rules/argument.h"

#include <inttypes.h>

// The rank that was the straggler of more than half the steps, or NULL.
static const RankBudget *find_culprit(const Case *facts, size_t *steps) {
    const Table *table = steady(facts, "stragglers");
    size_t column = table_column(table, "rank");
    for (size_t i = 0; i < facts->ranks.count; i++) {
        *steps = 0;
        for (size_t row = 0; row < table->row_count; row++)
            *steps += table_integer(table, row, column) == facts->ranks.items[i].rank;
        if (2 * *steps > table->row_count) return &facts->ranks.items[i];
    }
    return NULL;
}

static bool check(Case *facts) {
    size_t steps;
    const RankBudget *culprit = facts->ranks.count > 1 ? find_culprit(facts, &steps) : NULL;
    if (!culprit) return true;
    double others[CAUSE_COUNT] = {0}, other_count = (double)facts->ranks.count - 1, whole_share = 0;
    for (const RankBudget *rank = facts->ranks.items; rank <= &vec_last(&facts->ranks); rank++) {
        if (rank == culprit) continue;
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
            others[cause] += rank->steady[cause] / rank->steady_loop / other_count;
        whole_share += rank->whole[CAUSE_STRAGGLER] / rank->whole_loop / other_count;
    }
    Cause why = CAUSE_HOST;
    double excess = 0;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        if (cause == CAUSE_STRAGGLER || culprit->steady[cause] / culprit->steady_loop - others[cause] <= excess)
            continue;
        excess = culprit->steady[cause] / culprit->steady_loop - others[cause];
        why = cause;
    }
    Hotspot hotspot;
    TRY(locate(facts, culprit->rank, why, false, &hotspot));
    // Once it keeps up, the rank that now waits least sets the pace.
    double least_wait = 1;
    for (const RankBudget *rank = facts->ranks.items; rank <= &vec_last(&facts->ranks); rank++)
        if (rank != culprit) least_wait = fmin(least_wait, rank->steady[CAUSE_STRAGGLER] / rank->steady_loop);
    if (least_wait < others[CAUSE_STRAGGLER] / 10) return true; // it is no slower than that one
    double gain = fmin(least_wait, 0.99), most = fmin(fmax(others[CAUSE_STRAGGLER], gain), 0.99);
    size_t all_steps = steady(facts, "stragglers")->row_count;
    Finding finding = {
        .cause = cause_name(CAUSE_STRAGGLER),
        .summary = text_format(facts->arena, "The other ranks wait for rank %" PRId64 " in %.0f%% of the loop",
                               culprit->rank, 100 * whole_share),
        .action = text_format(facts->arena, "Bring rank %" PRId64 "'s %s time down to the others'", culprit->rank,
                              cause_name(why)),
        .reason = text_format(facts->arena,
                              "it is %.0f%% of its loop against %.0f%% of theirs, and it came last in %zu of %zu steps",
                              100 * (excess + others[why]), 100 * others[why], steps, all_steps),
        .location = hotspot.location,
        .rank = culprit->rank,
        .speedup = {1 / (1 - gain), 1 / (1 - gain / 2), 1 / (1 - most)},
        .evidence = {{"share", real(whole_share)},
                     {"steady_share", real(others[CAUSE_STRAGGLER])},
                     {"slow_cause", word(cause_name(why))},
                     {"steps_as_straggler", count_of(steps)},
                     {"steps", count_of(all_steps)}}};
    return conclude(facts, others[CAUSE_STRAGGLER], finding);
}

const Rule straggler_rule = {.name = "straggler",
                             .help = "the other ranks keep waiting for one rank",
                             .view = "stragglers",
                             .steady_views = "stragglers hotspots",
                             .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                             .check = check};
