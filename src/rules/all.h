#pragma once

#include "rules/rule.h"

// In the order in which they run and are listed to users. A rule sees the findings of those before it.
// clang-format off
#define EACH_RULE(X) \
    X(input_bound) X(worker_restarts) X(too_many_workers) X(pipeline_stage) \
    X(host_bound) X(garbage_collection) X(checkpoints) X(validation) X(slow_optimizer) X(recompilation) \
    X(slow_startup) X(oversubscription) X(python_profile) \
    X(memory_growth) X(kernel_limit) \
    X(straggler) X(hang) X(stuck_collective) \
    X(step_outliers) X(step_drift)
// clang-format on

#define DECLARE_RULE(name) extern const Rule name##_rule;
EACH_RULE(DECLARE_RULE)
