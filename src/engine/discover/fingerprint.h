// Tells whether the files under a path have changed, without reading any.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t hash; // of names, sizes and times; a log's growth does not count
    size_t files;
    int64_t newest; // when something was last written, in nanoseconds since 1970
} Fingerprint;

Fingerprint fingerprint_of(const char *path);
