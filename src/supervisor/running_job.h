// What the commands that speak to a running job share: finding its processes, asking them, and waiting for answers.
#pragma once

#include "options/command.h"
#include "read/run/manifest.h"

typedef struct {
    const char *name, *host; // of its log, and of its machine
    int64_t pid, rank;       // the rank is UNKNOWN until it has stepped
    const char *answer;      // the path of its answer to the last request, or NULL
} LiveProcess;

typedef struct {
    Arena *arena;
    const char *folder;
    int64_t deadline;           // on the monotonic clock
    VEC(LiveProcess) processes; // those that are running, by rank
} LiveJob;

// Takes the RUN operand and --timeout. Waits for a job that is still starting, and fails for one that has ended.
// Unless `ranks_only`, processes that have not stepped yet stand in for the ranks that are missing.
bool find_live_job(Arguments *arguments, int64_t default_timeout_s, bool ranks_only, LiveJob *job, Error *error);

// Leaves a file for all processes to see, and gives its name.
bool send_request(LiveJob *job, const char *prefix, const char *suffix, Str content, const char **name, Error *error);
void withdraw_request(LiveJob *job, const char *name);

// Waits until each process has left PROCESS.`name``suffix` in `subfolder` or has ended, or until the deadline.
bool await_answers(LiveJob *job, const char *subfolder, const char *name, const char *suffix, int64_t deadline);

bool is_being_written(const char *log, const RunManifest *manifest);
bool is_still_running(LiveJob *job, const LiveProcess *process);

// "rank 1 (host-123)". NULL when memory runs out.
const char *describe_process(LiveJob *job, const LiveProcess *process);

// Warns of each process that has no answer. Fails if none has one.
bool check_answers(LiveJob *job, Error *error);
