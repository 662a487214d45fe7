// Keeps parsed captures on disk and maps them back. Any fault is a miss, and nothing here ever reports one.
#pragma once

#include "model/capture.h"

typedef struct {
    char path[4096]; // of the entry; empty when the source cannot be cached
    uint64_t source_size;
} CacheKey;

// The key covers the build, the file's real path, size and times, its first and last bytes, and `variant`.
CacheKey cache_key(const char *source, int64_t variant);

// Makes room after a reader has put a file of its own in the cache, under a name that starts with the key's path.
void cache_trim(const CacheKey *key);

bool cache_load(const CacheKey *key, Capture *capture);

// Publishes the entry by rename, then evicts the oldest above the cap.
void cache_store(const CacheKey *key, const Capture *capture);
