#include "rules/device/device.h"

enum { LEAST_MFU };

static bool check(RuleContext *context) {
    static const char *const actions[FRAMEWORK_COUNT] = {
        [FRAMEWORK_UNKNOWN] = "Try mixed precision, a compiler that fuses kernels, and larger batches",
        [FRAMEWORK_TORCH] = "Try mixed precision, torch.compile and larger batches",
        [FRAMEWORK_LIGHTNING] = "Try precision=\"bf16-mixed\", torch.compile and larger batches",
        [FRAMEWORK_TRANSFORMERS] = "Try bf16=True, torch_compile=True and larger batches",
        [FRAMEWORK_KERAS] = "Try mixed precision, jit_compile=True and larger batches",
        [FRAMEWORK_TENSORFLOW] = "Try mixed precision, jit_compile=True and larger batches",
        [FRAMEWORK_JAX] = "Try bfloat16, one jax.jit around the whole step, and larger batches"};
    // Time outside the passes has rules of its own.
    double compute = share_of_causes(context, CAUSE_BIT(CAUSE_COMPUTE)), own = context->report->mfu / compute;
    if (compute < 0.5 || !(own < context->parameters[LEAST_MFU])) return true;
    Finding finding = {
        .cause = cause_name(CAUSE_COMPUTE),
        .summary = text_format(context->arena, "Forward and backward passes reach only %.1f%% of the GPU's peak FLOP/s",
                               100 * own),
        .action = advice_for(context, actions),
        .reason =
            "small or memory-bound kernels keep the GPU busy with little arithmetic; `record --detailed` shows which",
        .location.line = UNKNOWN,
        .rank = UNKNOWN,
        .speedup = NO_SPEEDUP,
        .changes_numerics = true,
        .evidence = {{"mfu", real(context->report->mfu)}, {"mfu_in_compute", real(own)}, {"share", real(compute)}}};
    return add_finding(context, finding);
}

const Rule low_flops_rule = {.name = "low_flops",
                             .help = "the GPU is busy, but far from its peak FLOP/s",
                             .view = "steps",
                             .parameters = {{"least_mfu", 0.2, 0, 1, "mention it below this share of the peak"}},
                             .check = check};
