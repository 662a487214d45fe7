// When each device of a capture was doing what, within a selection.
#pragma once

#include "analyze/core/view.h"

typedef struct {
    int64_t id;
    Interval extent; // from the start of its first work to the end of its last
    Intervals busy, compute, communication, copies;
} DeviceActivity;

typedef VEC(DeviceActivity) DeviceActivities;

// Work belongs to the step that launched it, and is cut at the ends of a selected time.
bool find_device_activity(Scope *scope, DeviceActivities *devices);
