#include "rules/device/device.h"

// Says why the budget's largest cause gets no fix. A longer job pays no more for it, so there is no gain to predict.
static bool check(RuleContext *context) {
    const Report *report = context->report;
    Cause causes[CAUSE_COUNT];
    if (causes_by_time(report, causes) == 0 || causes[0] == CAUSE_COMPUTE || causes[0] == CAUSE_UNKNOWN) return true;
    double share = (double)report->budget[causes[0]] / budget_total(report);
    double steady_share = share_of_causes(context, CAUSE_BIT(causes[0]));
    if (steady_share > share / 2 || was_warned_of(context, cause_name(causes[0]))) return true;
    Finding finding = {.cause = cause_name(causes[0]),
                       .summary = text_format(context->arena, "Most of the %s time is outside the steady steps",
                                              cause_name(causes[0])),
                       .action = "It needs no fix in a long job",
                       .reason = "it comes in the warm-up, in profiled steps or after the last step",
                       .location.line = UNKNOWN,
                       .rank = UNKNOWN,
                       .speedup = NO_SPEEDUP,
                       .evidence = {{"share", real(share)},
                                    {"steady_share", real(steady_share)},
                                    {"warmup_ns", integer(report->warmup_ns)}}};
    return add_finding(context, finding);
}

const Rule warmup_rule = {.name = "warmup",
                          .help = "the budget's largest cause comes only once, as in the warm-up",
                          .view = "steps",
                          .check = check};
