// The file that --config names: our JSON, or SageMaker's profilerconfig.json.
#pragma once

#include "record/plan/plan.h"

// Adds the file's settings to `plan`. `now_ns` is when they take effect. The error names the line, but not the file.
bool config_apply(Str text, int64_t now_ns, Plan *plan, Error *error);

// SageMaker's time between system samples, or UNKNOWN.
int64_t config_interval_ms(Str text);

// The settings as JSON, without whatever else a file of SageMaker's holds. The caller frees it.
char *config_to_store(Str text);

// Whether two texts differ in no more than their layout.
bool config_equal(Str a, Str b);
