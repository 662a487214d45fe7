#pragma once

#include "base/files.h"

#include <ftw.h>
#include <stdio.h>

static inline char *make_scratch_folder(Arena *arena) {
    const char *base = getenv("TMPDIR");
    return mkdtemp(path_join(arena, base ? base : "/tmp", "stepscope-test-XXXXXX"));
}

static inline int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static inline bool remove_scratch_folder(const char *path) {
    return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0;
}
