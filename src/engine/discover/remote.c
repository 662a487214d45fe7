#include "engine/discover/remote.h"

#include "base/clock.h"
#include "base/files.h"
#include "model/cache.h"
#include "model/mirrors.h"
#include "services/bridge.h"

#include <limits.h>

// The service gives up long before, unless data keeps coming.
#define LONGEST_DOWNLOAD (86400 * SECOND)

static bool read_result(Arena *arena, const char *cache, const json_t *result, Mirror *mirror, TextVec *warnings) {
    const char *path = json_string_value(json_object_get(result, "path"));
    TRY(path && (mirror->path = path_join(arena, cache, path)));
    mirror->has_objects = json_is_true(json_object_get(result, "has_objects"));
    const json_t *told = json_object_get(result, "warnings");
    for (size_t i = 0; i < json_array_size(told); i++) {
        const char *warning = text_copy(arena, str(json_string_value(json_array_get(told, i))));
        TRY(warning && vec_push(arena, warnings, warning));
    }
    if (json_integer_value(json_object_get(result, "bytes")) <= (json_int_t)cache_capacity()) return true;
    const char *warning =
        text_format(arena, "%s is larger than the cache, so each command downloads it again; raise STEPSCOPE_CACHE_MB",
                    mirror->uri);
    return warning && vec_push(arena, warnings, warning);
}

bool refresh_mirror(Arena *arena, Mirror *mirror, TextVec *warnings, Error *error) {
    char cache[PATH_MAX];
    if (!cache_folder(cache, sizeof cache))
        return fail(error, "%s: there is no cache folder to download it into; set XDG_CACHE_HOME", mirror->uri);
    json_t *arguments = json_pack("{s:s, s:s, s:s, s:b}", "uri", mirror->uri, "cache", cache, "user",
                                  mirror_user(arena), "shows_progress", !mirror->is_quiet);
    ServiceCall call = {.name = "s3_mirror.sync", .arguments = arguments, .time_limit_ns = LONGEST_DOWNLOAD};
    bool done = call_service(&call, error) && read_result(arena, cache, call.result, mirror, warnings);
    mirror->is_transient = call.is_transient;
    json_decref(call.result);
    json_decref(arguments);
    cache_trim();
    return done || fail_within(error, mirror->uri);
}

Str uri_scheme(const char *path) {
    size_t length = strspn(path, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-._");
    return (Str){path, str_starts(str(path + length), "://") ? length : 0};
}

bool localize_path(Arena *arena, const char *path, const char **local, TextVec *warnings, Error *error) {
    Mirror mirror = {.uri = path};
    *local = path;
    Str scheme = uri_scheme(path);
    if (!is_s3_uri(path))
        return !scheme.length ||
               fail(error, "%.*s://... cannot be read here; give a path or an s3:// URI", STR_ARGS(scheme));
    TRY(refresh_mirror(arena, &mirror, warnings, error));
    *local = mirror.path;
    return mirror.has_objects || fail(error, "%s: there is no such object, and none under that prefix", path);
}

void release_mirrors(void) {
    if (leave_mirrors()) cache_trim();
}
