// SageMaker Debugger's profilerconfig.json. Its keys ignore case, and those that mean nothing here are skipped.
#pragma once

#include "record/plan/plan.h"

#include <jansson.h>

bool is_sagemaker_config(json_t *root);
// UNKNOWN unless it has a whole number there.
int64_t sagemaker_interval_ms(json_t *root);

// On failure `key` is the one at fault, and the error reads on from it.
bool apply_sagemaker_config(json_t *root, int64_t now_ns, Plan *plan, const char **key, Error *error);
