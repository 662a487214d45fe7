#include "model/mirrors.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/mirror_paths.h"
#include "base/numbers.h"
#include "base/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define USERS_FOLDER ".users"
// Of a process on another host that shares the cache, nothing is known but when it last refreshed.
#define OTHER_HOST_LAPSE (86400 * SECOND)

const char *mirror_user(Arena *arena) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    return text_format(arena, "%d@%s", getpid(), host);
}

static int64_t time_of(const struct stat *status) { return status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec; }

bool measure_mirror(Arena *arena, const char *folder, int64_t *size, int64_t *used_at) {
    const char *path = path_join(arena, folder, ".size");
    struct stat status;
    Buffer text = {0};
    TRY(path && (stat(path, &status) == 0 || stat(folder, &status) == 0));
    read_file(arena, path, &text);
    *size = min_i64(max_i64(parse_integer(str_trim(buffer_str(&text))), 0), INT64_C(1) << 48);
    *used_at = time_of(&status);
    return true;
}

static bool is_at_work(const char *signature, const char *own) {
    Str host = path_name(str(signature));
    int64_t pid = parse_integer(str_take(&host, '@'));
    struct stat status;
    if (!str_is(host, strchr(own, '@') + 1))
        return stat(signature, &status) == 0 && wall_ns() - time_of(&status) < OTHER_HOST_LAPSE;
    return pid > 0 && pid <= INT_MAX && (kill((pid_t)pid, 0) == 0 || errno != ESRCH);
}

static bool is_in_use(Arena *arena, const char *folder) {
    const char *users = path_join(arena, folder, USERS_FOLDER), *own = mirror_user(arena);
    TextVec names = {0};
    if (!users || !own) return true;
    list_folder(arena, users, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *signature = path_join(arena, users, names.items[i]);
        if (!signature || is_at_work(signature, own)) return true;
    }
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

void evict_mirror(Arena *arena, const char *folder) {
    // It is moved aside first, so that nobody enters what is half removed. If we are killed, the next trim finds it.
    const char *lock = path_join(arena, folder, ".lock"),
               *aside =
                   text_format(arena, "%.*s/evicted-%d" MIRROR_SUFFIX, STR_ARGS(path_folder(str(folder))), thread_id());
    int fd = lock && aside ? open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd < 0) return;
    bool is_locked = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    bool is_aside = !is_locked && !is_in_use(arena, folder) && rename(folder, aside) == 0;
    close(fd);
    if (is_aside) nftw(aside, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

bool leave_mirrors(void) {
    Arena arena = {0};
    char cache[PATH_MAX];
    const char *own = mirror_user(&arena);
    TextVec names = {0};
    bool had_any = false;
    if (own && cache_folder(cache, sizeof cache)) list_folder(&arena, cache, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (!str_ends(str(names.items[i]), MIRROR_SUFFIX)) continue;
        const char *signature = text_format(&arena, "%s/%s/" USERS_FOLDER "/%s", cache, names.items[i], own);
        had_any |= signature && unlink(signature) == 0;
    }
    arena_free(&arena);
    return had_any;
}
