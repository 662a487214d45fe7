#include "engine/discover/fingerprint.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/numbers.h"

#include <sys/stat.h>

// Ends a loop of links.
enum { DEEPEST = 10 };

static void visit(const char *path, int depth, Fingerprint *print) {
    struct stat status;
    if (stat(path, &status)) return;
    int64_t written = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
    print->newest = max_i64(print->newest, written);
    if (!S_ISDIR(status.st_mode)) {
        uint64_t parts[] = {print->hash, hash_bytes(path, strlen(path)), (uint64_t)status.st_size, (uint64_t)written};
        print->hash = hash_bytes(parts, str_ends(str(path), ".log") ? 2 * sizeof *parts : sizeof parts);
        print->files++;
        return;
    }
    Arena arena = {0};
    TextVec names = {0};
    if (depth < DEEPEST) list_folder(&arena, path, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *child = path_join(&arena, path, names.items[i]);
        if (child && names.items[i][0] != '.') visit(child, depth + 1, print);
    }
    arena_free(&arena);
}

Fingerprint fingerprint_of(const char *path) {
    Fingerprint print = {0};
    visit(path, 0, &print);
    return print;
}
