// Turns an s3:// PATH into a local one, by bringing its mirror up to date. See base/mirror_paths.h.
#pragma once

#include "base/mirror_paths.h"

typedef struct {
    // The caller sets these, and zeroes the rest.
    const char *uri;
    bool is_quiet; // draws no progress bar

    const char *path;
    bool has_objects;
    bool is_transient; // on failure: another try may succeed
} Mirror;

// An empty prefix is no failure. The error names the URI.
bool refresh_mirror(Arena *arena, Mirror *mirror, TextVec *warnings, Error *error);

// What comes before "://"; empty for a path. A message shows no more of a URI that is refused, as it may hold a
// password.
Str uri_scheme(const char *path);

// Gives a local path as it is. Fails for an s3:// URI with no objects, and for any other URI.
bool localize_path(Arena *arena, const char *path, const char **local, TextVec *warnings, Error *error);

// For the end of a command: lets its mirrors be evicted, and holds the cache to its cap.
void release_mirrors(void);
