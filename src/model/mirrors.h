// The cache's copies of s3:// PATHs, as far as eviction has to know them. services/s3_mirror.py fills them.
#pragma once

#include "base/text.h"

// How this process signs the mirrors that it reads. None is evicted while a process that signed it lives.
const char *mirror_user(Arena *arena);

// `used_at` is in nanoseconds since 1970.
bool measure_mirror(Arena *arena, const char *folder, int64_t *size, int64_t *used_at);
// Unless it is in use.
void evict_mirror(Arena *arena, const char *folder);

// For when this process will read no more. False if it had signed none.
bool leave_mirrors(void);
