#include "rules/core/findings.h"

static bool check(RuleContext *context) {
    static const char *const actions[FRAMEWORK_COUNT] = {
        [FRAMEWORK_UNKNOWN] = "Validate less often, or on a part of the data",
        [FRAMEWORK_LIGHTNING] = "Raise val_check_interval or check_val_every_n_epoch, or set limit_val_batches",
        [FRAMEWORK_TRANSFORMERS] = "Raise eval_steps, or set eval_strategy=\"epoch\"",
        [FRAMEWORK_KERAS] = "Raise validation_freq, or set validation_steps"};
    CauseCost cost = cost_of_cause(context, CAUSE_EVAL);
    if (context->report->steps < 2 || !is_worth_a_look(context, cost.steady_share)) return true;
    Hotspot hotspot;
    TRY(locate_side_task(context, cost.worst->rank, CAUSE_EVAL, &hotspot));
    Finding finding = describe_cost(context, CAUSE_EVAL, &cost, "is validation");
    finding.location = hotspot.location;
    finding.action = advice_for(context, actions);
    finding.reason = "training stops while validation runs. Validating half as often gives the low end of the gain";
    finding.speedup = predict_removal(context, CAUSE_EVAL, 1);
    return conclude(context, cost.steady_share, finding);
}

// A pass over a fifth of the data after each epoch is usual, and can take a tenth of the time or more.
const Rule validation_rule = {.name = "validation",
                              .help = "validation takes much of the loop",
                              .view = "steps",
                              .steady_views = "hotspots",
                              .parameters = {SHARE_PARAMETERS(0.25, 0.1)},
                              .check = check};
