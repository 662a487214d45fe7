#include "rules/sagemaker/common.h"

enum { THRESHOLD_P95 = 1, THRESHOLD_P5, WINDOW, PATIENCE };

typedef struct {
    const GpuSeries *gpu;
    size_t windows, violations;
    double p95, p5; // of the last violation
} LowWindows;

static bool judge(const RuleContext *context, LowWindows *verdict) {
    const double *load = series_values(context, verdict->gpu, "utilization"), *limits = context->parameters;
    Intervals windows;
    RealVec sorted = {0};
    TRY(load && list_windows(context, verdict->gpu, limits[PATIENCE], limits[WINDOW], &windows));
    verdict->windows = windows.count;
    for (size_t i = 0; i < windows.count; i++) {
        double p95;
        TRY(window_quantile(context, load, windows.items[i], 0.95, &sorted, &p95));
        double p5 = quantile_of_sorted(sorted.items, sorted.count, 0.05);
        if (p95 < limits[THRESHOLD_P95] || p5 < limits[THRESHOLD_P5])
            *verdict = (LowWindows){verdict->gpu, windows.count, verdict->violations + 1, p95, p5};
    }
    return true;
}

static bool check(RuleContext *context) {
    GpuSeriesList gpus;
    LowWindows worst = {0};
    size_t affected = 0;
    TRY(list_gpus(context, context->parameters[PATIENCE], &gpus));
    for (size_t i = 0; i < gpus.count; i++) {
        LowWindows verdict = {&gpus.items[i]};
        TRY(judge(context, &verdict));
        affected += verdict.violations > 0;
        if (verdict.violations > worst.violations ||
            (verdict.violations == worst.violations && verdict.p95 < worst.p95))
            worst = verdict;
    }
    if (!worst.gpu) return true;
    const char *source = name_source(context, worst.gpu->host, worst.gpu->device);
    TRY(source);
    Cause cause = largest_cause(context, HOST_IS_BEHIND, CAUSE_HOST);
    bool is_low = worst.p95 < context->parameters[THRESHOLD_P95];
    Finding finding = {
        .cause = cause_name(cause),
        .summary = text_format(
            context->arena,
            "The utilisation of %s %s in %zu of %zu windows, last from %.0f%% to %.0f%% (5th to 95th percentile)",
            source, is_low ? "is low" : "swings", worst.violations, worst.windows, worst.p5, worst.p95),
        .action = is_low ? "Use a larger batch, or find what the GPU waits for"
                         : "Look for blocking calls, and for pauses in the input",
        .reason = "utilisation shows that the GPU idles, but not why",
        .evidence = {{"gpu_95", real(worst.p95)},
                     {"gpu_5", real(worst.p5)},
                     {"violations", count_of(worst.violations)},
                     {"windows", count_of(worst.windows)},
                     {"gpus", count_of(affected)}}};
    return fire_on_gpu(context, worst.gpu, share_of_causes(context, CAUSE_BIT(cause)), finding);
}

const Rule low_gpu_utilization_rule = {
    .name = "LowGPUUtilization",
    .help = "a GPU's utilisation is low, or swings",
    .view = "gpu_load",
    .whole_views = "gpu_load",
    .needs_no_ranks = true,
    .parameters = {SCAN_INTERVAL_PARAMETER,
                   PERCENT_PARAMETER("threshold_p95", 70,
                                     "utilisation is low when a window's 95th percentile is below this"),
                   PERCENT_PARAMETER("threshold_p5", 10,
                                     "utilisation swings when only its 5th percentile is below this"),
                   {"window", 500, 1, 1e9, "readings in a window"},
                   PATIENCE_PARAMETER},
    .check = check};
