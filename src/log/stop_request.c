#include "log/stop_request.h"

#include "base/clock.h"
#include "base/files.h"
#include "log/control.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

int stop_signal_named(Str name) {
    static const struct {
        const char *name;
        int number;
    } signals[] = {{"TERM", SIGTERM}, {"INT", SIGINT}, {"HUP", SIGHUP}, {"USR1", SIGUSR1}, {"USR2", SIGUSR2}};
    name = str_trim(name);
    if (name.length == 0) return SIGTERM;
    if (str_starts_any(name, "SIG sig")) name = str_skip(name, strlen("SIG"));
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (str_is_nocase(name, signals[i].name)) return signals[i].number;
    return 0;
}

bool request_stop(const char *run_folder, Str signal_name) {
    Arena arena = {0};
    const char *folder = path_join(&arena, run_folder, CONTROL_FOLDER);
    const char *path =
        folder ? text_format(&arena, "%s/" STOP_PREFIX "%" PRId64 "-%d", folder, wall_ns(), getpid()) : NULL;
    bool done = path && make_folders(folder) && publish_file(path, signal_name, true);
    arena_free(&arena);
    return done;
}

bool list_stop_requests(Arena *arena, const char *run_folder, TextVec *paths) {
    const char *folder = path_join(arena, run_folder, CONTROL_FOLDER);
    TextVec names = {0};
    TRY(folder);
    list_folder(arena, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (!str_starts(str(names.items[i]), STOP_PREFIX)) continue;
        const char *path = path_join(arena, folder, names.items[i]);
        TRY(path && vec_push(arena, paths, path));
    }
    return true;
}
