// A job's command as one line, quoted as a shell would take it back.
#pragma once

#include "base/text.h"
#include "redact/policy.h"

// Appends the program, option names, numbers, booleans and paths that exist, and REDACTED for all else. `words` ends
// with a NULL. Relative paths start at `folder`.
bool add_command(Arena *arena, Buffer *line, const char *const *words, const char *folder, TextPolicy policy);

// Filters a line that was written with no allow-list.
bool add_stored_command(Arena *arena, Buffer *line, Str stored, const char *folder);
