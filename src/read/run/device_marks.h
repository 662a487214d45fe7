// Turns the timing events that the agent put on a device into phases on the host's clock.
//
// Events give only the time between one and the next. But none happens before the host records it, and on an idle
// device it happens at once; so the device's lag behind the host follows from the two sets of differences.
#pragma once

#include "log/format.h"
#include "model/builder.h"

typedef struct {
    int64_t mean, calls;
} UsualLength;

typedef struct {
    bool is_started;
    int64_t recorded_at, lag; // of the last mark
    int64_t explained_until;  // on the device
    Intervals pauses;
    int64_t dispatches_done_at, dispatches_seen_done_at;
    VEC(UsualLength) usual_lengths; // of dispatched work, by label
} DeviceClock;

// Notes a span of the host as it ends, if the host launches nothing during it. An event is only a point in the queue,
// so only this shows that the device ran dry between two of them.
bool note_host_span(Builder *builder, DeviceClock *clock, Role role, Interval time);

// `phase` is the label of the host phase that the mark ends, or NO_ROW for a mark that follows no phase.
bool add_device_mark(Builder *builder, DeviceClock *clock, const Record *mark, uint32_t phase);

// Work that a call left running, with no events to time it: it was only seen pending at one time and done at another.
// Within those bounds it is taken to last as long as such calls lately did on average.
bool add_dispatch(Builder *builder, DeviceClock *clock, const Record *dispatch, uint32_t call);
