// Two of SageMaker's rules only gather figures. Their names are accepted, and views have the figures.
#include "rules/sagemaker/common.h"

static bool never_fire(RuleContext *context) {
    (void)context;
    return true;
}

const Rule overall_system_usage_rule = {.name = "OverallSystemUsage",
                                        .help = "never fires: see `stepscope show system`",
                                        .view = "system",
                                        .parameters = {SCAN_INTERVAL_PARAMETER},
                                        .check = never_fire};
const Rule overall_framework_metrics_rule = {.name = "OverallFrameworkMetrics",
                                             .help = "never fires: see `stepscope show budget`, `ops` and `kernels`",
                                             .view = "budget",
                                             .parameters = {SCAN_INTERVAL_PARAMETER},
                                             .check = never_fire};
