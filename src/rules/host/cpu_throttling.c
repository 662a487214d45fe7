#include "rules/core/readings.h"
#include "rules/device/device.h"

// How much of a throttled period the job is stopped for. Its threads that run or are ready to are its demand.
static double stopped_fraction(const RuleContext *context, Str host, double limit) {
    double ready = row_real(highest_reading(context, host, "job_cpu_wait"), "mean"), cores = 0;
    EACH_READING(row, context, "cpu_utilization") {
        cores += row_text(row, "device").length && str_equal(row_text(row, "host"), host);
    }
    return ready > 0 && cores > 0 ? fmax(1 - limit / fmin(limit + ready, cores), 0) : 0.5;
}

static bool check(RuleContext *context) {
    Row throttled = highest_reading(context, (Str){0}, "cgroup_cpu_throttled");
    double periods = row_real(throttled, "mean") / 100, limit = peak_beside(throttled, "cgroup_cpu_limit");
    if (!is_worth_a_look(context, periods) || !(limit > 0)) return true;
    Str host = row_text(throttled, "host");
    double lost = periods * stopped_fraction(context, host, limit);
    // A device works on while the host is stopped.
    unsigned causes =
        HOST_IS_BEHIND |
        (has_device(context) ? 0 : CAUSE_BIT(CAUSE_COMPUTE) | CAUSE_BIT(CAUSE_OPTIMIZER) | CAUSE_BIT(CAUSE_EVAL));
    double share = context->ranks.count ? lost * share_of_causes(context, causes) : lost;
    const char *source = name_source(context, host, (Str){0});
    TRY(source);
    Finding finding = {
        .cause = "throttling",
        .summary = text_format(
            context->arena, "On %s, the job hits its CPU limit of %.3g core%s in %.0f%% of the scheduler's time slices",
            source, limit, limit == 1 ? "" : "s", 100 * periods),
        .action = "Raise the container's CPU limit, or run fewer workers and threads",
        .reason =
            "each time that the job has used up its cgroup's quota, all its threads are stopped until the next slice",
        .location.line = UNKNOWN,
        .rank = UNKNOWN,
        .speedup = context->ranks.count ? predict_for_causes(context, causes, lost, lost / 3, fmin(1.5 * lost, periods))
                                        : NO_SPEEDUP,
        .evidence = {{"share", real(share)}, {"throttled_periods", real(periods)}, {"quota_cores", real(limit)}}};
    add_evidence(context, &finding, "host", text_or_null(host));
    return conclude(context, share, finding);
}

const Rule cpu_throttling_rule = {.name = "cpu_throttling",
                                  .help = "the job's cgroup stops it for using up its CPU quota",
                                  .view = "system_by_phase",
                                  .whole_views = "system_by_phase",
                                  .needs_no_ranks = true,
                                  .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                                  .check = check};
