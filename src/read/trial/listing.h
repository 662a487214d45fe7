// Which workers a trial has, and at which steps each has saved: all that the names of its files tell.
#pragma once

#include "model/interner.h"

typedef struct {
    int64_t step;
    bool has_index;
    bool is_complete; // every worker has written it
} ListedStep;

typedef struct TrialListing TrialListing;

typedef struct TrialWorker {
    const TrialListing *trial;
    const char *name;
    int64_t rank;
    int64_t last_indexed;         // -1 when no step has an index
    const char *collections_path; // its own or another worker's; NULL when there is none
    VEC(ListedStep) steps;        // in order
} TrialWorker;

struct TrialListing {
    const char *folder;
    VEC(TrialWorker) workers; // by rank
    size_t expected_workers;  // with those that have written nothing yet
    bool has_index, has_ended;
};

// `listing` is NULL for a folder that is no trial. False only when memory runs out.
bool list_trial(Arena *arena, const char *folder, const TrialListing **listing);

// False if the path is too long.
bool index_path(const TrialWorker *worker, int64_t step, char *path, size_t size);
bool events_path(const TrialWorker *worker, int64_t step, char *path, size_t size);
