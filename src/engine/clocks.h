// Puts the members of a run on one clock.
#pragma once

#include "engine/run.h"

// Sets the run's origin and each member's shift. What was recorded aside is fitted to the rest, and never moves it.
bool align_clocks(Run *run);
