#include "read/json_file.h"

#include "base/files.h"
#include "base/input_limits.h"

#include <errno.h>
#include <sys/stat.h>

static bool load(Arena *arena, const char *path, json_t **document, Error *cause) {
    struct stat status;
    Buffer text = {0};
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || (size_t)status.st_size > MIB(LARGEST_MANIFEST_MIB))) {
        error_set(cause, "it is not a plain file within " THE_LIMIT(LARGEST_MANIFEST_MIB, "MiB"));
    } else if (!read_file(arena, path, &text)) {
        TRY(errno != ENOMEM);
        error_set(cause, "%s", strerror(errno));
    } else {
        json_error_t fault;
        *document = json_loadb(text.items, text.count, 0, &fault);
        if (!*document) error_set(cause, "line %d: %s", fault.line, fault.text);
    }
    return true;
}

bool load_json_file(const char *path, json_t **document, Error *cause) {
    Arena arena = {0};
    *document = NULL;
    bool done = path && load(&arena, path, document, cause);
    arena_free(&arena);
    return done;
}
