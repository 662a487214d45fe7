// Tells whether several recorders belong to one job, with no talk between them.
#pragma once

#include "base/text.h"

typedef struct {
    uint64_t job;      // the same for all of a job's recorders; 0 for a job that has only this one
    uint64_t schedule; // the scheduler's or the launcher's id for it, which outlasts a restart; 0 when there is none
    uint64_t lineage;  // the same with the program, since one batch script may run several
    uint64_t member;   // different for each recorder, in each attempt
    int64_t attempt;   // 0 until the job is restarted
    int64_t rank;      // UNKNOWN unless a launcher started this recorder as one of several
} JobIdentity;

JobIdentity identify_job(char *const *command);

// The first Python file that the command names, or NULL.
const char *script_of(char *const *command);
