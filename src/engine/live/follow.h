// Follows a run while it is being written. Of a run folder's logs, a refresh reads only what is new, and the run holds
// only the recent steps and no detailed windows. Any other source is read again when its files change.
//
// Once the job has ended, the run is whole: the same as run_open gives.
#pragma once

#include "engine/discover/fingerprint.h"
#include "engine/report/rulebook.h"
#include "log/tail.h"

typedef enum { FOLLOW_WAITING, FOLLOW_RUNNING, FOLLOW_ENDED } FollowState;

typedef struct {
    // The caller sets these, and zeroes the rest.
    const char *path, *run_name; // the name may be NULL
    RunOptions options;
    bool skips_ending; // leaves an ended job unread

    FollowState state;
    Run run;       // open unless waiting; a refresh replaces it
    Error awaited; // why it is waiting
    Error outage;  // why S3 could not be asked for news, which leaves the run as it was; or empty
    bool is_run_folder;
    bool is_recent_only; // earlier steps have been forgotten, and the run's origin has moved up
    int64_t origin;      // of the whole run

    const char *local_path; // the path, or its mirror
    int64_t mirror_due;
    Arena search_arena, parts_arena, mirror_arena;
    Found found;
    Fingerprint fingerprint;
    int64_t searched_at;
    LogTails *tails;
} Follower;

// A path that is not there yet, or holds no run yet, is no failure.
bool follower_refresh(Follower *follower, Error *error);
void follower_close(Follower *follower);

// As judge_run, less the findings that only the whole job can support.
bool follower_report(Follower *follower, const Question *question, const Rulebook *rulebook, Report *report,
                     Error *error);
