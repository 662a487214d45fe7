#include "read/json_file.h"

#include "base/input_limits.h"
#include "read/plain_file.h"

#include <errno.h>

static bool load(Arena *arena, const char *path, json_t **document, Error *cause) {
    Buffer text = {0};
    if (!read_plain_file(arena, path, LARGEST_MANIFEST_MIB, &text, cause)) return errno != ENOMEM;
    json_error_t fault;
    *document = json_loadb(text.items, text.count, 0, &fault);
    if (!*document) error_set(cause, "line %d: %s", fault.line, fault.text);
    return true;
}

bool load_json_file(const char *path, json_t **document, Error *cause) {
    Arena arena = {0};
    *document = NULL;
    bool done = path && load(&arena, path, document, cause);
    arena_free(&arena);
    return done;
}
