// Sorts loose trace files into runs. docs/concepts.md gives the rules.
#pragma once

#include "engine/discover/paths.h"

typedef struct {
    Part part;
    const char *root; // the folder that was searched for it; NULL for a file that was named
} LooseFile;

typedef VEC(LooseFile) LooseFiles;

bool group_into_runs(Arena *arena, const LooseFiles *files, Found *found);

// `path` from `root` on; the root's own name when they are the same or there is no root.
const char *name_within(Arena *arena, const char *root, Str path);
