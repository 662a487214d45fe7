// Says what limits the heaviest kernel that hardware counters were measured for.
#include "rules/core/findings.h"

enum { BUSY_SHARE };

typedef struct {
    Str name;
    double time;
    double means[KERNEL_METRIC_COUNT];
} Kernel;

// Takes the rows of one kernel, which are adjacent.
static Kernel read_kernel(Row *row) {
    Kernel kernel = {.name = row_text(*row, "name")};
    for (KernelMetric i = 0; i < KERNEL_METRIC_COUNT; i++) kernel.means[i] = NAN;
    for (; row_exists(*row) && str_equal(row_text(*row, "name"), kernel.name); row->index++) {
        kernel.means[row_integer(*row, "_meaning")] = row_real(*row, "mean");
        if (row_integer(*row, "_meaning") == KERNEL_DURATION)
            kernel.time = row_real(*row, "mean") * row_real(*row, "launches");
    }
    return kernel;
}

static void advise(RuleContext *context, double compute, double memory, Finding *finding) {
    if (isnan(compute) || isnan(memory)) {
        finding->action = "Collect the SpeedOfLight section to see what limits it";
        finding->reason = "its compute and memory throughput were not both measured";
        return;
    }
    finding->action = fmax(compute, memory) < context->parameters[BUSY_SHARE]
                          ? "Latency limits it, so give each launch more work"
                      : memory > compute
                          ? "Memory limits it, so move fewer bytes: fuse it with its neighbours, or use a narrower type"
                          : "Arithmetic limits it, so use Tensor Cores or a lower precision";
    finding->reason = text_format(
        context->arena, "it reaches %.0f%% of the GPU's compute throughput and %.0f%% of its memory bandwidth",
        100 * compute, 100 * memory);
}

static bool check(RuleContext *context) {
    enum { LONGEST_NAME = 80 };
    Kernel heaviest = {0};
    double total = 0;
    for (Row row = {whole(context, "kernel_metrics"), 0}; row_exists(row);) {
        Kernel kernel = read_kernel(&row);
        total += kernel.time;
        if (kernel.time > heaviest.time) heaviest = kernel;
    }
    if (!heaviest.name.length) return true;
    double compute = heaviest.means[KERNEL_COMPUTE_THROUGHPUT] / 100,
           memory = heaviest.means[KERNEL_MEMORY_THROUGHPUT] / 100;
    Finding finding = {.cause = cause_name(CAUSE_COMPUTE),
                       .severity = SEVERITY_INFO,
                       .summary =
                           text_format(context->arena, "%.0f%% of the time that Nsight Compute measured is in %.*s%s",
                                       100 * heaviest.time / total, LONGEST_NAME, heaviest.name.data,
                                       heaviest.name.length > LONGEST_NAME ? "..." : ""),
                       .rank = UNKNOWN,
                       .speedup = NO_SPEEDUP,
                       .evidence = {{"kernel", kept_text(context, heaviest.name)},
                                    {"share", real(heaviest.time / total)},
                                    {"compute_throughput", real(compute)},
                                    {"memory_throughput", real(memory)}}};
    advise(context, compute, memory, &finding);
    return add_finding(context, finding);
}

const Rule kernel_limit_rule = {
    .name = "kernel_limit",
    .help = "what limits the heaviest kernel that Nsight Compute measured",
    .parameters = {{"busy_share", 0.6, 0, 1, "below this share of both peaks, latency is the limit"}},
    .needs_no_ranks = true,
    .view = "kernel_metrics",
    .whole_views = "kernel_metrics",
    .check = check};
