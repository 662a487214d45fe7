// What a job ran with, for wording a fix and for knowing what limits it.
#pragma once

#include "rules/rule.h"

// What drives the loop. PyTorch stands for any that is not known.
typedef enum { PLAIN_TORCH, LIGHTNING, TRANSFORMERS, KERAS, PLAIN_TENSORFLOW, PLAIN_JAX, FRAMEWORK_COUNT } Framework;

Framework framework_of(const Case *facts);

// The rank's share of its host's cores; NAN when unknown.
double cores_of(const Case *facts, int64_t rank);

// Whether the model runs on a device, as far as the budget knows.
static inline bool has_device(const Case *facts) { return strcmp(facts->report->basis, "host") != 0; }
