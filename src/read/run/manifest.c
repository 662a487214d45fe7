#include "read/run/manifest.h"

#include "base/files.h"
#include "base/numbers.h"
#include "log/format.h"
#include "read/json_file.h"

static int64_t natural_member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) && json_integer_value(value) >= 0 && json_integer_value(value) <= INT32_MAX
               ? json_integer_value(value)
               : UNKNOWN;
}

static bool text_member(Arena *arena, const json_t *object, const char *key, const char **result) {
    const char *value = json_string_value(json_object_get(object, key));
    return !value || (*result = text_copy(arena, str(value)));
}

bool read_run_version(Arena *arena, const char *folder, int64_t *version) {
    const char *hosts = path_join(arena, folder, HOSTS_FOLDER), *processes = path_join(arena, folder, PROCESSES_FOLDER);
    json_t *manifest;
    TRY(hosts && processes && load_json_file(path_join(arena, folder, RUN_MANIFEST), &manifest, &(Error){0}));
    bool is_ours = str_is(str(json_string_value(json_object_get(manifest, "format"))), "stepscope");
    *version = is_ours ? natural_member(manifest, "format_version") : UNKNOWN;
    // The logs carry the version too, so a run outlives the loss of this file.
    if (!manifest && is_folder(hosts) && is_folder(processes)) *version = RUN_FORMAT_VERSION;
    json_decref(manifest);
    return true;
}

bool read_log_manifest(Arena *arena, const char *log_path, RunManifest *result) {
    char *path = text_format(arena, "%.*s.json", (int)(strlen(log_path) - strlen(".log")), log_path);
    json_t *manifest;
    Error cause = {"it is not an object"};
    TRY(load_json_file(path, &manifest, &cause));
    arena_release(arena, path);
    *result = (RunManifest){.is_present = json_is_object(manifest),
                            .pid = natural_member(manifest, "pid"),
                            .rank = natural_member(manifest, "rank"),
                            .world_size = natural_member(manifest, "world_size")};
    bool done = (result->is_present || (result->fault = text_copy(arena, str(cause.message)))) &&
                text_member(arena, manifest, "role", &result->role) &&
                text_member(arena, manifest, "host", &result->host) &&
                text_member(arena, manifest, "parent", &result->parent);
    json_decref(manifest);
    return done;
}
