#include "read/xplane/logdir.h"

#include "base/files.h"
#include "base/hash.h"

Str host_in_name(Str path) {
    Str name = path_name(path);
    const char *suffix = str_find_last(name, ".xplane.pb");
    Str rest = suffix ? str_skip(name, (size_t)(suffix - name.data)) : STR("");
    return str_is_any(rest, ".xplane.pb .xplane.pb.gz .xplane.pb.zst") ? str_between(name.data, suffix) : (Str){0};
}

// Elsewhere, files side by side are as likely to be a "before" and an "after" as two hosts.
static bool is_run_folder(Str folder) {
    Str name = path_name(folder);
    bool is_dated = name.length == strlen("2026_01_31_23_59_59");
    for (size_t i = 0; i < name.length; i++) is_dated &= is_digit(name.data[i]) || name.data[i] == '_';
    return is_dated || str_is(path_name(path_folder(folder)), "profile");
}

static bool place_among(Arena *arena, Part *part, const char *folder, const TextVec *names, bool holds_hosts) {
    Str own = host_in_name(str(part->path)), previous = {0};
    int64_t hosts = 0, rank = UNKNOWN;
    for (size_t i = 0; i < names->count; i++) {
        Str name = str(names->items[i]), host = host_in_name(name);
        if (host.data && !(previous.data && str_equal(host, previous))) hosts++;
        if (host.data) previous = host;
        if (host.data && str_equal(host, own)) rank = hosts - 1;
        bool is_own = name.length > own.length && str_equal((Str){name.data, own.length}, own);
        if (!(is_own && str_is_any(str_skip(name, own.length), ".trace.json .trace.json.gz")) &&
            !str_starts(name, "perfetto_trace.json"))
            continue;
        const char *twin = path_join(arena, folder, names->items[i]);
        TRY(twin && vec_push(arena, &part->companions, twin));
    }
    if (holds_hosts && hosts > 1) {
        part->rank = rank;
        part->world_size = hosts;
    }
    return true;
}

bool place_in_logdir(Arena *arena, Part *part) {
    part->process = (int64_t)(hash_bytes(part->path, strlen(part->path)) >> 1);
    if (!host_in_name(str(part->path)).data) return true;
    Arena scratch = {0};
    TextVec names = {0};
    const char *folder = text_copy(&scratch, path_folder(str(part->path)));
    char *real = folder ? realpath(folder, NULL) : NULL;
    bool done = folder && (!real || !list_folder(&scratch, folder, &names) ||
                           place_among(arena, part, folder, &names, is_run_folder(str(real))));
    free(real);
    arena_free(&scratch);
    return done;
}

bool is_sign_of_logdir(Str path) {
    return str_has(path_name(path), ".tfevents.") || str_is_any(path_name(path), "plugins profile");
}
