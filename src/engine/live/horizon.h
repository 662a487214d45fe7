// Keeps the cost of following a job from growing with its length, by forgetting all but its recent steps.
#pragma once

#include "engine/run/run.h"
#include "log/tail.h"

// Decides from a run that was read through `tails`, and closes it. Sets `has_forgotten` if it forgot something.
bool close_and_forget(Run *run, LogTails *tails, bool *has_forgotten);
