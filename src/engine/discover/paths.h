// Resolves the paths that a user gave into runs, by sniffing alone.
#pragma once

#include "model/tables/table.h"
#include "read/reader.h"

typedef struct {
    const char *name, *path;
    VEC(Part) parts;
    size_t unread_files; // beside it, which may have been a part of it
} FoundRun;

typedef struct {
    VEC(FoundRun) runs;
    TextVec roots; // the paths that were given, with the mirror of each s3:// URI in its place
    TextVec warnings;
} Found;

// Fails if some path holds nothing usable. With `name`, keeps only the run of that name.
bool find_runs(Arena *arena, const TextVec *given, const char *name, Found *found, Error *error);

// Fills the `runs` view.
bool list_runs(const FoundRun *runs, size_t count, Table *rows);
