// Tells a trace's start-up from its steady part by the device's kernels, where there are too few steps to compare.
#pragma once

#include "analyze/core/analysis.h"

typedef struct {
    Interval steady; // the capture without its start-up and its shutdown
    bool is_cold;    // the start-up holds a slow first launch or allocation, or a compilation
    bool repeats;    // the steady part runs its kernels several times, so what was set aside does not come with each
} Startup;

bool find_startup(Analysis *analysis, uint32_t stepping_track, Startup *startup);
