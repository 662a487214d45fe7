// How long work tells its caller how far it has come.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef struct Progress {
    _Atomic uint64_t done, total; // bytes of input
    // Called from any thread, after `done` has grown. May be NULL.
    void (*advanced)(struct Progress *progress);
} Progress;

static inline void progress_add(Progress *progress, uint64_t bytes) {
    if (!progress) return;
    progress->done += bytes;
    if (progress->advanced) progress->advanced(progress);
}
