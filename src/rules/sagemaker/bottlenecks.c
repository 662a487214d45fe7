// CPUBottleneck and IOBottleneck, which differ only in what they look at beside the GPUs.
#include "rules/sagemaker/common.h"

enum { THRESHOLD = 1, GPU_THRESHOLD, HOST_THRESHOLD, PATIENCE };

typedef struct {
    const GpuSeries *gpu;
    size_t low, blocked;
} BottleneckReadings;

// Each node is judged by its own ticks. Any of its GPUs has a row for each.
static bool find_worst_node(const RuleContext *context, const GpuSeriesList *gpus, const char *column,
                            BottleneckReadings *worst, double *share) {
    *worst = (BottleneckReadings){0};
    *share = 0;
    for (size_t i = 0; i < gpus->count; i++) {
        BottleneckReadings ticks = {&gpus->items[i]};
        if (i && str_equal(ticks.gpu->host, gpus->items[i - 1].host)) continue;
        const double *idlest = series_values(context, ticks.gpu, "idlest_gpu"),
                     *host = series_values(context, ticks.gpu, column);
        TRY(idlest && host);
        for (size_t j = 0; j < ticks.gpu->rows.count; j++) {
            bool is_low = idlest[j] < context->parameters[GPU_THRESHOLD];
            ticks.low += is_low;
            ticks.blocked += is_low && host[j] > context->parameters[HOST_THRESHOLD];
        }
        double own = (double)ticks.blocked / (double)ticks.gpu->rows.count;
        if (own > *share) *worst = ticks;
        *share = fmax(*share, own);
    }
    return true;
}

static bool check_ticks(RuleContext *context, const char *column, const char *state, Finding finding, Cause cause) {
    GpuSeriesList gpus;
    BottleneckReadings ticks;
    double share;
    TRY(list_gpus(context, context->parameters[PATIENCE], &gpus) &&
        find_worst_node(context, &gpus, column, &ticks, &share));
    if (!ticks.gpu || 100 * (double)ticks.blocked <= context->parameters[THRESHOLD] * (double)ticks.gpu->rows.count)
        return true;
    const char *source = name_source(context, ticks.gpu->host, (Str){0});
    TRY(source);
    finding.cause = cause_name(cause);
    finding.rank = UNKNOWN;
    finding.summary = text_format(
        context->arena, "In %.0f%% of the readings of %s, a GPU is below %g%% while a core %s above %g%%", 100 * share,
        source, context->parameters[GPU_THRESHOLD], state, context->parameters[HOST_THRESHOLD]);
    add_evidence(context, &finding, "share", real(share));
    add_evidence(context, &finding, "violations", count_of(ticks.blocked));
    add_evidence(context, &finding, "low_gpu_utilization", count_of(ticks.low));
    add_evidence(context, &finding, "datapoints", count_of(ticks.gpu->rows.count));
    add_evidence(context, &finding, "host", text_or_null(ticks.gpu->host));
    return fire(context, share_of_causes(context, CAUSE_BIT(cause)), finding);
}

static bool check_cpu(RuleContext *context) {
    Finding finding = {.action = "Give the loader more workers, or move preprocessing out of the loop or onto the GPU",
                       .reason = "the GPU seems to wait for work on the CPU"};
    return check_ticks(context, "busiest_core", "is", finding, largest_cause(context, HOST_IS_BEHIND, CAUSE_HOST));
}

static bool check_io(RuleContext *context) {
    Finding finding = {.action = "Prefetch the data, keep it on a faster disk, or pack it into fewer and larger files",
                       .reason = "the GPU seems to wait for storage"};
    return check_ticks(context, "iowait", "has its I/O wait", finding,
                       largest_cause(context, CAUSE_BIT(CAUSE_INPUT) | CAUSE_BIT(CAUSE_CHECKPOINT), CAUSE_INPUT));
}

#define BOTTLENECK_RULE(host_threshold)                                                                                \
    .view = "gpu_load", .whole_views = "gpu_load", .needs_no_ranks = true,                                             \
    .parameters = {SCAN_INTERVAL_PARAMETER,                                                                            \
                   PERCENT_PARAMETER("threshold", 50, "fire above this percentage of a node's readings"),              \
                   PERCENT_PARAMETER("gpu_threshold", 10, "a GPU below this utilisation is idle"), host_threshold,     \
                   PATIENCE_PARAMETER}

const Rule cpu_bottleneck_rule = {
    .name = "CPUBottleneck",
    .help = "a GPU idles while a core is busy",
    BOTTLENECK_RULE(PERCENT_PARAMETER("cpu_threshold", 90, "a core above this utilisation is busy")),
    .check = check_cpu};
const Rule io_bottleneck_rule = {
    .name = "IOBottleneck",
    .help = "a GPU idles while a core waits for I/O",
    BOTTLENECK_RULE(PERCENT_PARAMETER("io_threshold", 50, "a core waits when its I/O wait is above this")),
    .check = check_io};
