// MLflow's file store: a folder for each experiment, in it one for each run, and in that a file for each value.
#include "base/files.h"
#include "read/mlflow/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define META "meta.yaml"

// Leaves the cause in errno, which is ENOENT for anything but a plain file.
static bool read_member(Arena *arena, const char *folder, const char *kind, const char *name, Buffer *text) {
    char path[PATH_MAX];
    struct stat status;
    if (snprintf(path, sizeof path, "%s/%s%s", folder, kind, name) >= PATH_MAX) return errno = ENAMETOOLONG, false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return errno = errno == ENOTDIR ? ENOENT : errno, false;
    bool is_plain = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    bool done = is_plain && read_descriptor(arena, fd, text);
    int cause = is_plain ? errno : ENOENT;
    close(fd);
    errno = cause;
    return done;
}

// `text` is working space. NULL when absent.
static const char *read_value(Arena *arena, const char *folder, const char *kind, const char *name, Buffer *text) {
    return read_member(arena, folder, kind, name, text) ? text_copy(arena, buffer_str(text)) : NULL;
}

// A folder with no meta.yaml gives an empty `meta`.
static bool read_meta(Arena *arena, const char *folder, Buffer *text, Meta *meta, Error *error) {
    *meta = (Meta){0};
    if (read_member(arena, folder, "", META, text)) return parse_meta(arena, buffer_str(text), meta, error);
    return errno == ENOENT || fail(error, "%s", strerror(errno));
}

static bool is_experiment(const Meta *meta) { return meta->experiment_id && meta->name && !meta->run_id; }
static bool is_active(const Meta *meta) { return !str_is(str(meta->stage), "deleted"); }

static bool holds_experiment(Arena *arena, const char *folder) {
    Meta meta;
    return folder && read_meta(arena, folder, &(Buffer){0}, &meta, &(Error){0}) && is_experiment(&meta);
}

bool is_file_store(const char *path) {
    Arena arena = {0};
    TextVec names = {0};
    bool is_store = holds_experiment(&arena, path);
    if (!is_store && list_folder(&arena, path, &names))
        for (size_t i = 0; i < names.count && !is_store; i++)
            is_store = is_digit(names.items[i][0]) && holds_experiment(&arena, path_join(&arena, path, names.items[i]));
    arena_free(&arena);
    return is_store;
}

static bool has_host_gpu_metrics(Arena *arena, const char *folder, int depth) {
    TextVec names = {0};
    TRY(folder && list_folder(arena, folder, &names));
    for (size_t i = 0; i < names.count; i++)
        if (str_starts(str(names.items[i]), "gpu_") ||
            (depth && has_host_gpu_metrics(arena, path_join(arena, folder, names.items[i]), depth - 1)))
            return true;
    return false;
}

static bool load_metric(Arena *arena, const char *folder, size_t metric, Buffer *text, RunData *data) {
    const char *key = mlflow_metrics[metric];
    size_t damaged;
    if (!read_member(arena, folder, "metrics/", key, text))
        return errno == ENOENT || add_fault(arena, data, "%s/metrics/%s: %s", folder, key, strerror(errno));
    TRY(parse_metric_lines(arena, buffer_str(text), &data->metrics[metric], &damaged));
    return !damaged || add_fault(arena, data, "%s/metrics/%s: %zu of its lines cannot be read", folder, key, damaged);
}

static bool load(Arena *arena, const MlflowRun *run, RunData *data) {
    const char *folder = run->origin;
    Buffer text = {0};
    for (size_t i = 0; i < PARAM_COUNT; i++)
        data->params[i] = read_value(arena, folder, "params/", mlflow_params[i], &text);
    for (size_t i = 0; i < METRIC_COUNT; i++) TRY(load_metric(arena, folder, i, &text, data));
    data->has_host_gpu_metrics = has_host_gpu_metrics(arena, path_join(arena, folder, "metrics/system"), 1);
    // A server keeps its artifacts in a folder beside the store.
    Str experiment = path_folder(str(folder));
    const char *nearby[] = {path_join(arena, folder, "artifacts"),
                            text_format(arena, "%.*s/../../mlartifacts/%.*s/%.*s/artifacts", STR_ARGS(experiment),
                                        STR_ARGS(path_name(experiment)), STR_ARGS(path_name(str(folder)))),
                            NULL};
    return nearby[0] && nearby[1] && load_profile(arena, run, nearby, data);
}

static bool warn_skipped(Experiment *experiment, const char *folder, const Error *cause) {
    const char *warning = text_format(&experiment->arena, "%s/" META ": %s; skipped", folder, error_text(cause));
    return warning && vec_push(&experiment->arena, &experiment->warnings, warning);
}

static bool read_run(Experiment *experiment, char *folder, Buffer *text) {
    Arena *arena = &experiment->arena;
    Meta meta;
    Error cause = {0};
    if (!read_meta(arena, folder, text, &meta, &cause)) return warn_skipped(experiment, folder, &cause);
    if (!meta.run_id || !is_active(&meta)) return true;
    const char *name = read_value(arena, folder, "tags/", NAME_TAG, text);
    return add_mlflow_run(experiment, (MlflowRun){.id = meta.run_id,
                                                  .name = name ? name : meta.run_name,
                                                  .parent = read_value(arena, folder, "tags/", PARENT_TAG, text),
                                                  .artifact_uri = meta.artifact_uri,
                                                  .status = mlflow_status(str(meta.status)),
                                                  .load = load,
                                                  .origin = folder});
}

static bool has_runs(const char *folder) {
    Arena arena = {0};
    TextVec names = {0};
    bool is_found = false;
    list_folder(&arena, folder, &names);
    for (size_t i = 0; i < names.count && !is_found; i++) {
        const char *path = text_format(&arena, "%s/%s/" META, folder, names.items[i]);
        is_found = path && access(path, F_OK) == 0;
    }
    arena_free(&arena);
    return is_found;
}

static bool list_experiment(Experiment *experiment, const char *folder, Listing *listing) {
    Meta meta;
    Error cause = {0};
    TRY(folder);
    if (!read_meta(&experiment->arena, folder, &(Buffer){0}, &meta, &cause))
        return warn_skipped(experiment, folder, &cause);
    return !is_experiment(&meta) || !is_active(&meta) ||
           vec_push(&experiment->arena, listing, (Listed){meta.name, folder, has_runs(folder)});
}

bool read_file_store(Experiment *experiment, const char *path, const char *wanted, Error *error) {
    Arena *arena = &experiment->arena;
    Listing listing = {0};
    TextVec folders = {0}, runs = {0};
    TRY(list_experiment(experiment, path, &listing));
    if (!listing.count && !list_folder(arena, path, &folders)) return fail(error, "%s", strerror(errno));
    for (size_t i = 0; i < folders.count; i++)
        TRY(list_experiment(experiment, path_join(arena, path, folders.items[i]), &listing));
    const Listed *chosen;
    TRY(choose_experiment(experiment, &listing, wanted, &chosen, error));
    if (!list_folder(arena, chosen->key, &runs)) return fail(error, "%s: %s", chosen->key, strerror(errno));
    Buffer text = {0};
    for (size_t i = 0; i < runs.count; i++) {
        char *folder = path_join(arena, chosen->key, runs.items[i]);
        TRY(folder && read_run(experiment, folder, &text));
    }
    return true;
}
