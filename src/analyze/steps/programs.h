// Loops that call compiled programs, as TensorFlow's and JAX's do. A call may return long before its work is done.
#pragma once

#include "analyze/steps/loop.h"

// The outermost calls, on the stepping thread, of the repeating program that takes most time with its work. None if
// none repeats.
bool find_main_program(Analysis *analysis, const Loop *loop, U32Vec *calls);

// Lets the last step run on until the loop's work is done, and sets each step's `work_ns`: from when the step before
// it and its work had ended to when it and its own have. Does nothing to a loop with no programs.
bool follow_work(Analysis *analysis, Steps *steps);
