// In how many of the selected training steps the source looked for operators and kernels. A recording has them only in
// its profiled windows, while the ranges that the program named are in every step.
#pragma once

#include "analyze/core/view.h"

// A row with no name is for operators and kernels; one with a name is for that range. Steps are summed over ranks.
enum { COVERED_NAME, COVERED_STEPS };

extern const View coverage_view;
