// Kineto pastes names into its output unescaped, so real traces hold events that are not JSON. This rewrites such an
// event as JSON, or finds where the next one starts.
#pragma once

#include "base/text.h"

typedef enum { REPAIR_DONE, REPAIR_UNFINISHED, REPAIR_HOPELESS, REPAIR_TOO_DEEP, REPAIR_NO_MEMORY } RepairResult;

// `text` starts at the event's brace. When done, `out` holds the event and `length` says how much text it was.
RepairResult repair_event(Arena *arena, Str text, Buffer *out, size_t *length);

// The first place after the start of `text` that looks like the start of an event, or NULL.
const char *find_event_start(Str text);

// Whether the inside of a string is UTF-8 with no control bytes, and its backslashes are really escapes.
bool is_sound_string(Str inside);
