// Chooses and prepares the folder that a job records into.
#pragma once

#include "base/text.h"

typedef struct {
    const char *path; // as the user would type it
    const char *absolute;
    bool is_elsewhere; // the folder that was asked for holds something else
} RunFolder;

// `wanted` may be NULL. Joins a folder that holds the same job, and never writes into another's.
bool claim_run_folder(Arena *arena, const char *wanted, char *const *command, RunFolder *folder, Error *error);
