// A function that saves a checkpoint or validates does more than the hooks time: it copies weights, renames files, or
// works out metrics. All of that would go if the checkpoint or the validation did, so it has the same cause.
#pragma once

#include "analyze/steps/loop.h"

// Gives the `host` samples under such a function the cause `checkpoint` or `eval`. Such a function is never seen
// training, and spends at least a fifth of its time in what the hooks timed with that cause.
bool extend_checkpoints_and_eval(Analysis *analysis, uint8_t *sample_causes);
