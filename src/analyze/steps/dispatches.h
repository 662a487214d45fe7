// A recorded loop on a GPU, or in JAX, can run many steps ahead of their work, and then wait for all of it at once.
#pragma once

#include "analyze/steps/loop.h"

// Moves the end of each row to when the work that it dispatched was done, if that is later.
bool follow_dispatches(Analysis *analysis, Loop *loop);
