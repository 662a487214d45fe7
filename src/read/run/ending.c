#include "read/run/ending.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/mirror_paths.h"
#include "base/numbers.h"
#include "log/format.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

// Allows for a shared file system's caches and for clocks that differ.
#define SILENCE_ALLOWED (30 * SECOND)
// And, on S3, for an upload that lags or has to try again.
#define UPLOAD_ALLOWED (90 * SECOND)

// A killed process may linger as a zombie, but it has closed its files. Its id may go to one that reads the log, as
// this one does.
static bool writes_to(Arena *arena, int64_t pid, const char *path, bool *is_known) {
    const char *folder = text_format(arena, "/proc/%d/fd", (int)pid);
    TextVec names = {0};
    struct stat log, open, link;
    *is_known = folder && stat(path, &log) == 0 &&
                (list_folder(arena, folder, &names) || !is_folder(folder) || log.st_uid == geteuid());
    for (size_t i = 0; i < names.count && *is_known; i++) {
        const char *descriptor = path_join(arena, folder, names.items[i]);
        if (descriptor && stat(descriptor, &open) == 0 && open.st_dev == log.st_dev && open.st_ino == log.st_ino &&
            lstat(descriptor, &link) == 0 && (link.st_mode & S_IWUSR))
            return true;
    }
    return false;
}

static Status judge(Arena *arena, const char *path, const RunManifest *manifest, bool is_recent) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    bool is_known = false;
    if (manifest->pid != UNKNOWN && !is_mirrored(path) && str_is(str(manifest->host), host) &&
        writes_to(arena, manifest->pid, path, &is_known))
        return STATUS_RUNNING;
    if (!is_known && is_recent) return STATUS_RUNNING;
    // Copying a run can drop both of the hidden files; a failed write removes only one.
    const char *run = text_copy(arena, path_folder(path_folder(str(path))));
    const char *unfailed = path_join(arena, run, WRITE_WARNING_TOKEN),
               *other = path_join(arena, run, HOOK_WARNING_TOKEN);
    return unfailed && other && access(unfailed, F_OK) != 0 && access(other, F_OK) == 0 ? STATUS_UNKNOWN
                                                                                        : STATUS_KILLED;
}

Status status_of_open_log(const char *path, const RunManifest *manifest, int64_t last_wall_ns, int64_t interval_ns,
                          bool is_thinned) {
    Arena arena = {0};
    struct stat log;
    if (is_thinned && stat(path, &log) == 0) last_wall_ns = max_i64(last_wall_ns, log.st_mtim.tv_sec * SECOND);
    if (is_mirrored(path)) last_wall_ns = add_capped(last_wall_ns, UPLOAD_ALLOWED);
    Status status =
        judge(&arena, path, manifest, add_capped(last_wall_ns, add_capped(SILENCE_ALLOWED, interval_ns)) > wall_ns());
    arena_free(&arena);
    return status;
}
