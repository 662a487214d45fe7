// The small JSON files of a run folder.
#pragma once

#include "base/text.h"

typedef struct {
    bool is_present;
    const char *fault;                // why it is not
    const char *role, *host, *parent; // may be NULL
    int64_t pid, rank, world_size;    // may be UNKNOWN
} RunManifest;

// The folder's format version; UNKNOWN when it is not a run folder. Fails only when memory runs out.
bool read_run_version(Arena *arena, const char *folder, int64_t *version);

// Reads the manifest beside a log. Fails only when memory runs out.
bool read_log_manifest(Arena *arena, const char *log_path, RunManifest *manifest);
