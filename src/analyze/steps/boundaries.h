// Where training steps start and end, before validation is cut out of them.
#pragma once

#include "analyze/steps/loop.h"

// The thread that marks steps or, failing that, does the updates or most of the work. NO_ROW when there is none.
bool find_stepping_track(Analysis *analysis, uint32_t *track);

// Uses the first kind of boundary that the capture has, and names it in loop->boundary.
bool find_boundaries(Analysis *analysis, Loop *loop, Steps *steps);
