// Tells whether several recorders belong to one job, with no talk between them.
#pragma once

#include "base/text.h"

typedef struct {
    uint64_t job;    // the same for all of a job's recorders; 0 for a job that has only this one
    uint64_t member; // different for each of them
} JobIdentity;

JobIdentity identify_job(char *const *command);
