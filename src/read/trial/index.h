// What one worker saved at one step, and where: from its index file, or failing that from the event file itself.
#pragma once

#include "model/tensors.h"

typedef struct {
    Str name;
    uint64_t offset, length; // of its record; no length for an entry that only gives a shape
    Str shape;               // a JSON list
} IndexEntry;

// It points into the text that was parsed. Reusing one saves allocations.
typedef struct {
    uint32_t mode;
    int64_t mode_step; // UNKNOWN when it is not given
    VEC(IndexEntry) entries;
    bool is_damaged; // the entries are those that could be found
} StepIndex;

// Both are false only when memory runs out.
bool parse_step_index(Arena *arena, Str json, StepIndex *index);
bool scan_event_file(Arena *arena, Str content, StepIndex *index);
