// Steps as a framework's own loop told them to the recorder.
#pragma once

#include "analyze/steps/loop.h"

// A step runs from the end of the one before, so it holds its request for a batch. One row stands for each call.
bool steps_from_callbacks(Analysis *analysis, Steps *steps);

// Cuts the row of a call that made several steps into that many, with even shares of its time and its work.
bool split_calls(Analysis *analysis, Loop *loop);
