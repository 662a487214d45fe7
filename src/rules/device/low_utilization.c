#include "rules/core/blind_spots.h"
#include "rules/core/readings.h"
#include "rules/device/device.h"

enum { LEAST_UTILIZATION };

static bool has_warning(const RuleContext *context) {
    for (size_t i = 0; i < context->report->findings.count; i++)
        if (context->report->findings.items[i].severity > SEVERITY_INFO) return true;
    return false;
}

// For what the budget cannot explain, as with a log of nvidia-smi or a tree of system metrics.
static bool check(RuleContext *context) {
    double busy = highest_utilization(context);
    if (!(busy < context->parameters[LEAST_UTILIZATION]) || has_warning(context)) return true;
    Row gpu = highest_steady_reading(context, (Str){0}, "gpu_utilization");
    bool is_unused = row_real(gpu, "max") == 0;
    Finding finding = {
        .cause = cause_name(largest_cause(context, HOST_IS_BEHIND, CAUSE_HOST)),
        .summary = is_unused
                       ? "No GPU ran a kernel"
                       : text_format(context->arena, "No GPU is busy for more than %.0f%% of the time", 100 * busy),
        .action = is_unused             ? "Check that the model and its batches are moved to the GPU"
                  : has_device(context) ? "Record some steps with `--detailed`, and see `stepscope show idle`"
                                        : "Run the job under `stepscope record` to see what the GPU waits for",
        .reason = "utilisation shows that the GPU idles, but not why",
        .location.line = UNKNOWN,
        .rank = UNKNOWN,
        .speedup = NO_SPEEDUP,
        .evidence = {{"utilization", real(busy)}, {"readings", row_value(gpu, "_steady_samples")}}};
    add_evidence(context, &finding, "device", row_value(gpu, "device"));
    return add_finding(context, finding) &&
           (is_unused || !has_device(context) || was_told_by(context, "launch_bound") ||
            add_blind_spot(context, (BlindSpot){"The GPU idles, and nothing shows why", RECORD_KERNELS, 1 - busy}));
}

const Rule low_utilization_rule = {
    .name = "low_utilization",
    .help = "the GPUs idle, and no other rule can say why",
    .view = "system_by_phase",
    .whole_views = "system_by_phase",
    .needs_no_ranks = true,
    .parameters = {{"least_utilization", 0.6, 0, 1, "mention it when even the busiest GPU is below this share"}},
    .check = check};
