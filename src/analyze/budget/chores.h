// A function that saves or validates does more than the hooks bracket: it copies weights, renames files, or works out
// metrics. All of it would go if the chore did, so all of it is the chore's time.
#pragma once

#include "analyze/steps/loop.h"

// Gives the `host` samples under such a function its chore's cause. It is one that is never seen training, and that
// spends at least a fifth of its time in the bracketed chore.
bool extend_chores(Analysis *analysis, uint8_t *sample_causes);
