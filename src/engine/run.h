// An open run. Memory holds only the captures being worked on, and as many more as fit in a small allowance; the
// others are loaded again, from the cache, when their turn comes.
//
// Opening is the first map and reduce: each capture is summarised, and the summaries give the ranks, the origin, the
// clock offsets and the waits. Views are a second map.
#pragma once

#include "analyze/collectives.h"
#include "engine/paths.h"

typedef struct {
    size_t threads;
    bool use_cache;
    Progress *progress;
    LogTails *tails;                 // set when a running job is followed
    size_t kept_bytes;               // how much more than usual may stay loaded
    int64_t deadline;                // on the monotonic clock, after which questions fail; 0 for none
    const atomic_bool *is_cancelled; // once another thread sets it, questions fail; may be NULL
    bool skips_tensors;              // no question will be about them
} RunOptions;

typedef struct {
    Part part;
    Facts facts;
    const char *host; // NULL when unknown
    int64_t rank;     // UNKNOWN for a host's samples
    int64_t number, shift;
    Peers *peers;
    bool is_adrift;

    Capture capture;
    Analysis analysis;
    size_t users;
    bool is_loaded, stays_loaded;
} Member;

typedef struct {
    Arena arena;
    FoundRun found;
    RunOptions options;
    VEC(Member) members; // ranks in order, each with its captures in order, then hosts
    size_t capture_count, rank_count;
    bool lacks_ranks;
    int64_t origin; // nanoseconds since 1970, or UNKNOWN
    TextVec warnings;
} Run;

// `found` must outlive the run. Close it even if opening failed.
bool run_open(Run *run, const FoundRun *found, RunOptions options, Error *error);
void run_close(Run *run);

bool run_is_overdue(const Run *run);

// Loads the member if need be. Several threads may work at once, but on different members.
bool member_acquire(const Run *run, Member *member, Error *error);
void member_release(Member *member);
