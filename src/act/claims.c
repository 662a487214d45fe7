#include "act/claims.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

// Allows for a slow action, and for clocks that differ. Two holders would only waste work.
#define LAPSE (300 * SECOND)

static const char *own_folder(Arena *arena, const ClaimScope *job) {
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    char absolute[PATH_MAX];
    bool has_state = state && state[0] == '/';
    if (!(has_state || home) || !realpath(job->run_path, absolute)) return NULL;
    return text_format(arena, "%s%s/stepscope/" CLAIMS_FOLDER "/%016" PRIx64, has_state ? state : home,
                       has_state ? "" : "/.local/state",
                       stored_hash(absolute, strlen(absolute)) ^ hash_u64((uint64_t)job->origin));
}

static const char *shared_path(Arena *arena, const ClaimScope *job, const char *name) {
    return job->is_run_folder ? text_format(arena, "%s/" CLAIMS_FOLDER "/%s", job->run_path, name) : NULL;
}

typedef enum { WON, LOST, UNWRITABLE } ClaimOutcome;

// An empty file needs no free block.
static ClaimOutcome create(Arena *arena, const char *path) {
    const char *folder = path ? text_copy(arena, path_folder(str(path))) : NULL;
    if (!folder) return UNWRITABLE;
    if (access(path, F_OK) == 0) return LOST;
    int fd = make_folders(folder) ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
    if (fd >= 0) close(fd);
    return fd >= 0 ? WON : errno == EEXIST ? LOST : UNWRITABLE;
}

bool claim(const ClaimScope *job, const char *name) {
    Arena arena = {0};
    ClaimOutcome attempt = create(&arena, shared_path(&arena, job, name));
    const char *folder = attempt == UNWRITABLE ? own_folder(&arena, job) : NULL;
    if (folder) attempt = create(&arena, path_join(&arena, folder, name));
    arena_free(&arena);
    return attempt != LOST;
}

bool claim_for_now(const ClaimScope *job, const char *name, bool is_held) {
    Arena arena = {0};
    const char *path = shared_path(&arena, job, name);
    struct stat status;
    is_held = is_held || create(&arena, path) != LOST ||
              (stat(path, &status) == 0 && wall_ns() - status.st_mtim.tv_sec * SECOND > LAPSE);
    if (is_held && path) utimensat(AT_FDCWD, path, NULL, 0);
    arena_free(&arena);
    return is_held;
}

void give_up_claim(const ClaimScope *job, const char *name) {
    Arena arena = {0};
    const char *path = shared_path(&arena, job, name);
    if (path) unlink(path);
    arena_free(&arena);
}
