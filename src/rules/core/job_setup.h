// What a job ran with, for wording a fix and for knowing what limits it.
#pragma once

#include "rules/core/rule.h"

Framework framework_of(const Case *facts);

static inline bool runs_on_torch(const Case *facts) {
    Framework framework = framework_of(facts);
    return framework == FRAMEWORK_TORCH || framework == FRAMEWORK_LIGHTNING || framework == FRAMEWORK_TRANSFORMERS;
}

// The entry for the job's framework. Without one, a trainer on PyTorch gets PyTorch's, and any other framework the
// entry for FRAMEWORK_UNKNOWN, which must name none.
const char *advice_for(const Case *facts, const char *const advice[FRAMEWORK_COUNT]);

// The rank's share of its host's cores; NAN when unknown.
double cores_of(const Case *facts, int64_t rank);

// Whether the model runs on a device, as far as the budget knows.
static inline bool has_device(const Case *facts) { return strcmp(facts->report->basis, "host") != 0; }
static inline bool has_device_trace(const Case *facts) { return !strcmp(facts->report->basis, "device_trace"); }
