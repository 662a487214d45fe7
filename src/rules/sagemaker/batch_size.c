#include "rules/sagemaker/common.h"

enum { CPU, GPU, MEMORY, MEASURES };
enum { FIRST_THRESHOLD = 1, PATIENCE = FIRST_THRESHOLD + MEASURES, WINDOW };

typedef struct {
    const GpuSeries *gpu;
    size_t windows, violations;
    double p95[MEASURES]; // of the last violation
} Underuse;

static bool judge(const RuleContext *context, Underuse *verdict) {
    static const char *const columns[MEASURES] = {"cpu", "utilization", "memory"};
    const double *values[MEASURES];
    Intervals windows;
    RealVec scratch = {0};
    for (size_t j = 0; j < MEASURES; j++) TRY(values[j] = series_values(context, verdict->gpu, columns[j]));
    TRY(list_windows(context, verdict->gpu, context->parameters[PATIENCE], context->parameters[WINDOW], &windows));
    verdict->windows = windows.count;
    for (size_t i = 0; i < windows.count; i++) {
        double p95[MEASURES];
        bool is_low = true;
        for (size_t j = 0; j < MEASURES && is_low; j++) {
            TRY(window_quantile(context, values[j], windows.items[i], 0.95, &scratch, &p95[j]));
            // A log of nvidia-smi has no CPU.
            is_low = p95[j] < context->parameters[FIRST_THRESHOLD + j] || (j == CPU && isnan(p95[j]));
        }
        verdict->violations += is_low;
        if (is_low) memcpy(verdict->p95, p95, sizeof p95);
    }
    return true;
}

static bool check(RuleContext *context) {
    GpuSeriesList gpus;
    Underuse worst = {0};
    TRY(list_gpus(context, context->parameters[PATIENCE], &gpus));
    for (size_t i = 0; i < gpus.count; i++) {
        Underuse verdict = {&gpus.items[i]};
        TRY(judge(context, &verdict));
        if (verdict.violations > worst.violations) worst = verdict;
    }
    if (!worst.gpu) return true;
    const char *source = name_source(context, worst.gpu->host, worst.gpu->device);
    TRY(source);
    Finding finding = {
        .cause = "batch_size",
        .summary = text_format(
            context->arena,
            "In %zu of %zu windows %s is underused, last with a load of %.0f%% and memory at %.0f%% (95th percentiles)",
            worst.violations, worst.windows, source, worst.p95[GPU], worst.p95[MEMORY]),
        .action = "Use a larger batch, or a smaller machine",
        .reason = "nothing that was measured is near its limit",
        .changes_numerics = true,
        .evidence = {{"cpu_p95", real(worst.p95[CPU])},
                     {"gpu_p95", real(worst.p95[GPU])},
                     {"gpu_memory_p95", real(worst.p95[MEMORY])},
                     {"violations", count_of(worst.violations)},
                     {"windows", count_of(worst.windows)}}};
    return fire_on_gpu(context, worst.gpu, share_of_causes(context, CAUSE_BIT(CAUSE_LAUNCH)), finding);
}

const Rule batch_size_rule = {
    .name = "BatchSize",
    .help = "the CPU, a GPU and its memory are all underused",
    .view = "gpu_load",
    .whole_views = "gpu_load",
    .needs_no_ranks = true,
    .parameters = {SCAN_INTERVAL_PARAMETER,
                   PERCENT_PARAMETER("cpu_threshold_p95", 70,
                                     "the CPU is underused if the 95th percentile of its load is below this"),
                   PERCENT_PARAMETER("gpu_threshold_p95", 70, "the same for the GPU's utilisation"),
                   PERCENT_PARAMETER("gpu_memory_threshold_p95", 70, "the same for the GPU's memory"),
                   PATIENCE_PARAMETER,
                   {"window", 500, 1, 1e9, "readings in a window"}},
    .check = check};
