// The entries of a flight recorder's dump: one for each call of a collective, a send or a receive.
#pragma once

#include "model/builder.h"

typedef struct {
    Builder *builder;
    Str groups;      // the dump's "pg_config"; empty when its members cannot be used
    bool is_partial; // entries may have been lost
    uint32_t track;
    Buffer text, name;
    Interner group_names;
    VEC(Str) group_args; // by name
} EntryReader;

bool is_whole_entry(Str entry);
bool add_entry(EntryReader *reader, Str entry);

// One more than the highest rank in any group, or UNKNOWN.
int64_t world_size_of(Str groups);
