// What a recording says on stderr, for `stepscope record` and stepscope.record() alike.
#pragma once

#include "record/recording.h"

// On failure, warns and leaves nothing to free.
bool open_recording_or_warn(Recording *recording, const char *wanted, char *const *command, int64_t most_bytes);

// Reads the finished recording back and prints its report. Of a job's several recorders, the last to end does.
void print_verdict(Recording *recording);
