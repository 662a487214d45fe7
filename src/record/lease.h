// Lets a job's recorders on one host agree on which of them samples what they share. A lease is a name in the
// kernel's abstract socket namespace: nothing listens on it, it needs no file, and it ends with its holder.
#pragma once

#include "record/sampler.h"

// Starts zeroed.
typedef struct {
    bool is_held;
    int64_t next_try;
} Lease;

// Takes the lease if it is free, until the sampler's context is freed. Asks the kernel only every few seconds.
bool hold_lease(SamplerContext *sampling, Lease *lease, const char *subject);

// Something that recorders may or may not have in common, such as a GPU or a cgroup.
typedef struct {
    Lease lease;
    const char *identity;
    Str name, other_name; // the second serves when another recorder uses the first for something else
} SharedResource;

// Whether this recorder is the one to sample it. If so, its name is settled.
bool hold_shared(SamplerContext *sampling, SharedResource *shared, const char *kind);
