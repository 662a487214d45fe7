// Turns the shape of an event into a label, whose arguments have the model's names where it has one.
#pragma once

#include "model/builder.h"
#include "read/xplane/meanings.h"

// Each of the shape's own numbers that is not STAT_DEFINES becomes a hole, in order, unless it is about memory.
bool label_event(Builder *builder, const EventShape *shape, const EventMeaning *meaning, uint32_t *row);

static inline bool is_memory_cue(LinkHint hint) { return hint == HINT_ALLOCATION || hint == HINT_FREE; }

// Appends a number as JSON.
bool write_number(Arena *arena, Buffer *out, EventStat stat);
