#include "model/capture.h"
#include "rules/core/findings.h"

// A Python profile has no steps, so nothing says which work comes round again, and no gain is predicted.
static bool check(RuleContext *context) {
    const RankBudget *rank = context->ranks.items;
    if (!is_python_profile((uint32_t)row_integer(row_of_rank(whole(context, "captures"), rank->rank), "_shows")))
        return true;
    Hotspot busiest = {0};
    Cause its_cause = CAUSE_HOST;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        Hotspot hotspot;
        TRY(locate(context, rank->rank, cause, false, &hotspot));
        if (!(hotspot.time > busiest.time)) continue;
        busiest = hotspot;
        its_cause = cause;
    }
    if (!busiest.location.function) return true;
    double share = fmin(busiest.time / rank->steady_loop, 1);
    Finding finding = {
        .cause = cause_name(its_cause),
        .severity = SEVERITY_INFO,
        .summary =
            text_format(context->arena, "%.0f%% of the profile is spent under one of your functions", 100 * share),
        .action = "`stepscope show functions` lists them all",
        .reason = "a Python profile has no steps and does not see a GPU; `stepscope record` tells what a change "
                  "would gain",
        .location = busiest.location,
        .rank = UNKNOWN,
        .speedup = NO_SPEEDUP,
        .evidence = {{"share", real(share)}}};
    return add_finding(context, finding);
}

const Rule python_profile_rule = {.name = "python_profile",
                                  .help = "the function that holds most of a Python profile",
                                  .view = "functions",
                                  .steady_views = "hotspots",
                                  .check = check};
