// How a process or a job ended, in words.
#pragma once

#include "model/capture.h"

// An outcome with its text. Numbers that are not known are UNKNOWN, and such text is empty.
typedef struct {
    OutcomeKind kind;
    int64_t rank, exit_status, signal, line;
    int64_t memory_used, memory_reserved, memory_limit;
    Str exception, message, function, file;
} EndingFacts;

EndingFacts ending_of(const Capture *capture);

// Reads on from "The job ": "was killed by SIGTERM". Empty for OUTCOME_UNKNOWN; NULL when memory runs out.
const char *describe_ending(Arena *arena, const EndingFacts *ending);
