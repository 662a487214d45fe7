// Turns the timing events that the agent put on a device into phases on the host's clock.
//
// Events give only the time between one and the next. But none happens before the host records it, and on an idle
// device it happens at once; so the device's lag behind the host follows from the two sets of differences.
#pragma once

#include "log/format.h"
#include "model/builder.h"

typedef struct {
    bool is_started;
    int64_t recorded_at, lag; // of the last mark
} DeviceClock;

// `phase` is the label of the host phase that the mark ends, or NO_ROW for a mark that only anchors the clock.
bool add_device_mark(Builder *builder, DeviceClock *clock, const Record *mark, uint32_t phase);
