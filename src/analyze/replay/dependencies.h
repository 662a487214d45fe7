// What each piece of a rank's work had to wait for: the edges that the critical path follows.
#pragma once

#include "analyze/ranks/collectives.h"

typedef struct {
    Arena *arena;
    const Capture *capture;
    const Loop *loop;
    U32Vec *units;    // by track: outermost operators and calls on a host thread, or the work on a stream; by start
    U32Vec by_end;    // all device work, by end
    U32Vec *blockers; // by track: the calls that can block on a device, by start
    IntMap waits;     // blocking call -> the device's record of that wait, or the copy that it made
    IntMap calls;     // correlation -> runtime call, for the events that streams wait on
} Dependencies;

// Indexes the spans that touch `window`.
bool find_dependencies(Arena *arena, Analysis *analysis, Interval window, Dependencies *dependencies);

// The last unit of a track that starts before `time`, or NO_ROW.
uint32_t unit_before(const Dependencies *dependencies, uint32_t track, int64_t time);

// Of the threads that take turns with `track`, the unit that ended last by `time`, or NO_ROW.
uint32_t last_host_unit(const Dependencies *dependencies, uint32_t track, int64_t time);

// The last call inside `unit`, ending by `time`, that had to wait for device work, and that work. False if none did.
bool last_blocked_call(const Dependencies *dependencies, uint32_t unit, int64_t time, uint32_t *call, uint32_t *work);

// The device work that `work` could not start before, on its own stream or another, or NO_ROW.
uint32_t work_ahead_of(const Dependencies *dependencies, uint32_t work);
