// A trial opened for its raw tensors. Opening reads the index alone, so the captures tell which tensor lies where, and
// have no figures or times; fetch_raw_tensor reads one.
#pragma once

#include "read/trial/worker.h"

typedef struct {
    Arena arena;
    const TrialListing *listing; // the workers with their names and steps, and whether the job has ended
    Capture *captures;           // one for each worker
} Trial;

// `path` is a trial, a run folder, or a job's folder with one trial in it. Close the trial even if this fails.
bool trial_open(Trial *trial, const char *path, Error *error);
void trial_close(Trial *trial);

// Reads the index again if files have been added. Nothing that pointed into the trial is valid after a change.
bool trial_refresh(Trial *trial, bool *has_changed, Error *error);

// A worker's collections as smdebug's JSON; empty while there are none.
bool trial_collections(Arena *arena, const Trial *trial, size_t worker, Buffer *json, Error *error);
