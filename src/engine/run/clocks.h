// Puts the members of a run on one clock.
#pragma once

#include "engine/run/run.h"

// A log dates its monotonic clock as it opens. Where the wall clock was set between the opening of a host's log and of
// a process's on that host, this gives the process the host's date.
void undo_clock_jumps(Run *run);

// Sets the run's origin and each member's shift. What was recorded aside is fitted to the rest, and never moves it.
bool align_clocks(Run *run);
