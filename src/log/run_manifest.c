#include "log/run_manifest.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/json/tokens.h"
#include "log/format.h"

#include <fcntl.h>
#include <unistd.h>

enum { LARGEST_RUN_MANIFEST = 4096 };

static Str read_member(const char *run_folder, const char *key, char text[LARGEST_RUN_MANIFEST]) {
    Arena arena = {0};
    const char *path = path_join(&arena, run_folder, RUN_MANIFEST);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    arena_free(&arena);
    if (fd < 0) return STR("");
    ssize_t length = read_at(fd, text, LARGEST_RUN_MANIFEST, 0);
    close(fd);
    return length > 0 ? json_unquoted(json_member(str_trim((Str){text, (size_t)length}), key)) : STR("");
}

TextPolicy text_policy_of(const char *run_folder) {
    char text[LARGEST_RUN_MANIFEST];
    Str name = read_member(run_folder, "text", text);
    return str_is(name, KEPT_TEXT) ? TEXT_KEPT : str_is(name, FILTERED_TEXT) ? TEXT_FILTERED : TEXT_UNFILTERED;
}

uint64_t run_id_of(const char *run_folder) {
    char text[LARGEST_RUN_MANIFEST];
    Str id = read_member(run_folder, "id", text);
    return id.length ? hash_bytes(id.data, id.length) : 0;
}

bool run_was_replaced(const char *run_folder, uint64_t id) {
    uint64_t present = run_id_of(run_folder);
    return id && present && present != id;
}
