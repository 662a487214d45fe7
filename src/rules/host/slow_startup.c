#include "base/clock.h"
#include "rules/core/findings.h"

enum { LEAST_SECONDS = 2 };

static bool check(RuleContext *context) {
    const Report *report = context->report;
    if (!report->is_recorded || report->initialization_ns == UNKNOWN || report->status == STATUS_RUNNING) return true;
    double startup = (double)report->initialization_ns, least = context->parameters[LEAST_SECONDS] * SECOND;
    double job = startup + (double)report->training_ns + (double)max_i64(report->finalization_ns, 0);
    if (startup < least || !is_worth_a_look(context, startup / job)) return true;
    // The job starts when its slowest rank does. Importing is no fault, and a framework's own setting up is seldom one.
    Hotspot hotspot = {0};
    for (size_t i = 0; i < context->ranks.count; i++) {
        Candidates candidates = {0};
        Hotspot own;
        EACH_ROW(row, whole(context, "startup")) {
            if (row_integer(row, "rank") == context->ranks.items[i].rank && row_is(row, "activity", "own"))
                TRY(add_candidate(context->arena, &candidates, row));
        }
        TRY(choose_hotspot(context->arena, &candidates, &own));
        if (own.time > hotspot.time) hotspot = own;
    }
    if (hotspot.time < least || !hotspot.location.file) return true;
    double share = fmin(hotspot.time, startup) / job;
    Finding finding = {
        .cause = "startup",
        .summary = text_format(context->arena, "%.0f%% of the job, %.1f s, is spent before the first step", 100 * share,
                               share * job / SECOND),
        .action =
            text_format(context->arena, "Save the result of %s to a file and load that, or do it in the background",
                        name_or(&hotspot, "that work")),
        .reason = "it is done again each time that the job starts; the gain is for the whole job",
        .location = hotspot.location,
        .rank = UNKNOWN,
        .speedup = {1 / (1 - share), 1 / (1 - share / 2), 1 / (1 - share), GAIN_BOUND, .is_of_job = true},
        .evidence = {{"share", real(share)}, {"initialization_ns", integer(report->initialization_ns)}}};
    return conclude(context, share, finding);
}

const Rule slow_startup_rule = {
    .name = "slow_startup",
    .help = "the job's own code takes long before the first step",
    .view = "startup",
    .whole_views = "startup",
    .parameters = {{"warn_share", 0.2, 0, 1, "warn from this share of the whole job"},
                   {"info_share", 0.1, 0, 1, "mention it from this share"},
                   {"least_seconds", 1.5, 0, 1e9, "mention a function only from this many seconds"}},
    .check = check};
