// Memory that the recorder shares with the process that it started, so that a signal sent to both arrives once.
//
// Without a recorder the two would be one process. So a signal to the one and the same signal to the other, close
// together and in either order, count as one. Two to the same process count as two.
#pragma once

#include "base/clock.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

// The path by which the job opens it.
#define LEDGER_VARIABLE "STEPSCOPE_PRIVATE_SIGNALS"
// Allows for a sender that goes from process to process with pauses.
#define PAIRING_TIME (3 * SECOND)

// A small count that falls back to 0 when it has not been touched for PAIRING_TIME. Starts zeroed.
typedef _Atomic int64_t FadingCount;

// Adds `change`, but does not go below `least`. Returns the count before. Safe in a signal handler.
static inline int fading_add(FadingCount *count, int change, int least) {
    enum { RANGE = 1 << 16, MOST = RANGE / 2 - 1 };
    for (int64_t now = monotonic_ns() / MILLISECOND, stored = *count;; now = monotonic_ns() / MILLISECOND) {
        bool is_fresh = stored && now - stored / RANGE < PAIRING_TIME / MILLISECOND;
        int before = is_fresh ? (int)(stored % RANGE) - MOST : 0, after = before + change;
        if (after < least || after < -MOST || after > MOST) return before;
        if (atomic_compare_exchange_weak(count, &stored, now * RANGE + after + MOST)) return before;
    }
}

static inline bool fading_take(FadingCount *count) { return fading_add(count, -1, 0) > 0; }

typedef struct {
    pid_t recorder;
    _Atomic pid_t job;
    struct {
        FadingCount unpaired; // above 0, those that the job got directly; below, those that it was forwarded
        FadingCount dropped;  // direct ones that the job was spared
    } signals[NSIG];
} SignalLedger;
