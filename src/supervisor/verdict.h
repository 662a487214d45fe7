// What a recording says on stderr, for `stepscope record` and stepscope.record() alike.
#pragma once

#include "record/recording.h"
#include "supervisor/policy.h"

// On failure, warns and leaves nothing to free.
bool open_recording_or_warn(Recording *recording, const FolderRequest *request, char *const *command);

// Reads the finished recording back, prints its report, and takes the actions that are still due. Of a job's several
// recorders, the last to end does.
void print_verdict(Recording *recording, const Policy *policy);
