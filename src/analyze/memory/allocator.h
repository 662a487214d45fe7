// The allocator's levels that a recording reads after each update. It has no single allocations.
#pragma once

#include "analyze/core/analysis.h"

typedef struct {
    int64_t time, allocated, reserved, peak; // the peak is since the job last reset it
    int32_t device;
} AllocatorLevel;

typedef VEC(AllocatorLevel) AllocatorLevels;

// Those in `window`, in order of time.
bool list_allocator_levels(Arena *arena, const Capture *capture, Interval window, AllocatorLevels *levels);
