// Where the host waited for the device, and the idling that this caused.
#pragma once

#include "analyze/core/view.h"

typedef struct {
    Interval time;
    uint32_t row;   // the call that blocked; NO_ROW for a stack sample
    uint32_t stack; // of that sample
    int64_t lead;   // the part of the stepping thread's wait in which the device had work
    int64_t idle;   // of the device afterwards, which a host that had run on would have hidden
} Sync;

typedef VEC(Sync) Syncs;

// The selected ones, in order of time. Stack samples stand in for a trace where there is none.
bool find_syncs(Scope *scope, Syncs *syncs);
