// The members of a trace's outer object, before and after its event list.
#pragma once

#include "base/io/stream.h"
#include "model/builder.h"

typedef struct {
    bool found;       // there is an event list
    bool is_array;    // and it is the whole file
    Str before;       // the object's text up to the list's key
    Str events;       // what has been read after the list's opening bracket
    uint64_t size;    // of all that has been read
    bool is_too_long; // the search was given up
} Opening;

// Reads until the event list opens. The text stays in the arena.
bool read_opening(Arena *arena, Stream *stream, Opening *opening);

typedef struct {
    Str distributed, devices, base_time, host;
    Str captures; // what `stepscope export` writes in place of the above, for each rank
    bool invalid; // some member was not JSON, so the others were found by searching
    bool closed;  // the object's closing brace was seen
    Str beyond;   // what follows it
} Envelope;

// Adds the members in `text`: the start of the object or, with `after_list`, its end.
void envelope_add(Envelope *envelope, Str text, bool after_list);

int64_t envelope_rank(const Envelope *envelope);
int64_t envelope_world_size(const Envelope *envelope);
bool envelope_apply(const Envelope *envelope, Builder *builder);
