#include "rules/device/device.h"

static bool check(RuleContext *context) {
    static const char *const actions[FRAMEWORK_COUNT] = {
        [FRAMEWORK_UNKNOWN] = "Allocate GPU memory once and use it again, or take it from a memory pool",
        [FRAMEWORK_TORCH] =
            ("Let the caching allocator keep its memory: remove torch.cuda.empty_cache() from the loop, "
             "and unset PYTORCH_NO_CUDA_MEMORY_CACHING. If memory is nearly full, set "
             "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"),
        [FRAMEWORK_TENSORFLOW] = "Unset TF_GPU_ALLOCATOR, so that TensorFlow keeps the memory that it frees",
        [FRAMEWORK_JAX] = "Unset XLA_PYTHON_CLIENT_ALLOCATOR, so that JAX keeps the memory that it frees"};
    CauseCost cost = cost_of_cause(context, CAUSE_ALLOCATOR);
    // In a first pass the cache is still filling.
    if (context->report->steps < 2 || !is_worth_a_look(context, cost.steady_share)) return true;
    Hotspot hotspot;
    TRY(locate(context, cost.worst->rank, CAUSE_ALLOCATOR, false, &hotspot));
    Finding finding = describe_cost(context, CAUSE_ALLOCATOR, &cost,
                                    "leaves the GPU idle while the driver allocates and frees memory");
    finding.location = hotspot.location;
    finding.action = advice_for(context, actions);
    finding.reason = "a call such as cudaMalloc or cudaFree is slow, and freeing also waits for the GPU";
    finding.speedup = predict_removal(context, CAUSE_ALLOCATOR, 1);
    return conclude_on_device(context, cost.steady_share, finding);
}

const Rule allocator_stalls_rule = {.name = "allocator_stalls",
                                    .help = "the GPU idles while the driver allocates and frees its memory",
                                    .view = "idle",
                                    .steady_views = "hotspots",
                                    .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                                    .check = check};
