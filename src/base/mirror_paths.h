// An s3:// PATH is read from a copy in the cache folder: s3://BUCKET/KEY is CACHE/HASH.mirror/BUCKET/KEY. Readers see
// only the copy's paths, and users only the URIs.
#pragma once

#include "base/text.h"

#define MIRROR_SUFFIX ".mirror"

// False when there is no home folder.
bool cache_folder(char *folder, size_t size);

static inline bool is_s3_uri(const char *path) { return str_starts(str(path), "s3://"); }
bool is_mirrored(const char *path);

// Rewrites each path of a mirror in the text as its URI, which is shorter.
void show_uris(char *text);
// The same in a copy. NULL when memory runs out.
char *shown_text(Arena *arena, const char *text);
bool show_uris_in_all(Arena *arena, TextVec *texts);
