// MLflow's file store: a folder for each experiment, in it one for each run, and in that a file for each value.
#include "base/files.h"
#include "base/input_limits.h"
#include "read/mlflow/store.h"
#include "read/plain_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define META "meta.yaml"

// After a failure, errno is ENOENT if there is no such file, and ENOMEM if memory ran out.
static bool read_member(Arena *arena, const char *folder, const char *kind, const char *name, Buffer *text,
                        Error *error) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s%s", folder, kind, name) >= PATH_MAX) {
        error_set(error, "%s", strerror(ENAMETOOLONG));
        return errno = ENAMETOOLONG, false;
    }
    if (read_plain_file(arena, path, LARGEST_STUDY_FILE_MIB, text, error)) return true;
    // A key with a slash makes a folder.
    if (errno == ENOTDIR || errno == EISDIR) errno = ENOENT;
    return false;
}

// `text` is working space. A value that cannot be read is left as it is.
static bool read_value(Arena *arena, const char *folder, const char *kind, const char *name, Buffer *text,
                       const char **value) {
    if (!read_member(arena, folder, kind, name, text, &(Error){0})) return errno != ENOMEM;
    return (*value = text_copy(arena, buffer_str(text))) != NULL;
}

// A folder with no meta.yaml gives an empty `meta`.
static bool read_meta(Arena *arena, const char *folder, Buffer *text, Meta *meta, Error *error) {
    *meta = (Meta){0};
    return read_member(arena, folder, "", META, text, error) ? parse_meta(arena, buffer_str(text), meta, error)
                                                             : errno == ENOENT;
}

static bool is_experiment(const Meta *meta) { return meta->experiment_id && meta->name && !meta->run_id; }
static bool is_active(const Meta *meta) { return !str_is(str(meta->stage), "deleted"); }

static bool find_experiment(Arena *arena, const char *folder, bool *is_found) {
    Meta meta;
    Error cause = {0};
    TRY(folder);
    if (!read_meta(arena, folder, &(Buffer){0}, &meta, &cause)) return cause.message[0];
    *is_found = is_experiment(&meta);
    return true;
}

bool sniff_file_store(const char *path, bool *is_store) {
    Arena arena = {0};
    TextVec names = {0};
    *is_store = false;
    bool done = find_experiment(&arena, path, is_store) && (*is_store || list_folder_if_any(&arena, path, &names));
    for (size_t i = 0; i < names.count && done && !*is_store; i++)
        if (is_digit(names.items[i][0]))
            done = find_experiment(&arena, path_join(&arena, path, names.items[i]), is_store);
    arena_free(&arena);
    return done;
}

static bool find_host_gpu_metrics(Arena *arena, const char *folder, int depth, bool *are_found) {
    TextVec names = {0};
    TRY(list_folder_if_any(arena, folder, &names));
    for (size_t i = 0; i < names.count && !*are_found; i++) {
        *are_found = str_starts(str(names.items[i]), "gpu_");
        if (depth) TRY(find_host_gpu_metrics(arena, path_join(arena, folder, names.items[i]), depth - 1, are_found));
    }
    return true;
}

static bool load_metric(Arena *arena, const char *folder, size_t metric, Buffer *text, RunData *data) {
    const char *key = mlflow_metrics[metric];
    size_t damaged;
    Error cause = {0};
    if (!read_member(arena, folder, "metrics/", key, text, &cause))
        return errno == ENOENT || add_fault(arena, data, "%s/metrics/%s: %s", folder, key, error_text(&cause));
    TRY(parse_metric_lines(arena, buffer_str(text), &data->metrics[metric], &damaged));
    return !damaged || add_fault(arena, data, "%s/metrics/%s: %zu of its lines cannot be read", folder, key, damaged);
}

static bool load(Arena *arena, const MlflowRun *run, RunData *data) {
    const char *folder = run->origin;
    Buffer text = {0};
    for (size_t i = 0; i < PARAM_COUNT; i++)
        TRY(read_value(arena, folder, "params/", mlflow_params[i], &text, &data->params[i]));
    for (size_t i = 0; i < METRIC_COUNT; i++) TRY(load_metric(arena, folder, i, &text, data));
    TRY(find_host_gpu_metrics(arena, path_join(arena, folder, "metrics/system"), 1, &data->has_host_gpu_metrics));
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
    MlflowRun run = {.id = meta.run_id,
                     .name = meta.run_name,
                     .artifact_uri = meta.artifact_uri,
                     .status = mlflow_status(str(meta.status)),
                     .load = load,
                     .origin = folder};
    return read_value(arena, folder, "tags/", NAME_TAG, text, &run.name) &&
           read_value(arena, folder, "tags/", PARENT_TAG, text, &run.parent) && add_mlflow_run(experiment, run);
}

static bool find_any_run(const char *folder, bool *is_found) {
    Arena arena = {0};
    TextVec names = {0};
    char path[PATH_MAX];
    bool done = list_folder_if_any(&arena, folder, &names);
    for (size_t i = 0; i < names.count && !*is_found; i++)
        *is_found =
            snprintf(path, sizeof path, "%s/%s/" META, folder, names.items[i]) < PATH_MAX && access(path, F_OK) == 0;
    arena_free(&arena);
    return done;
}

static bool list_experiment(Experiment *experiment, const char *folder, Listing *listing) {
    Meta meta;
    Error cause = {0};
    TRY(folder);
    if (!read_meta(&experiment->arena, folder, &(Buffer){0}, &meta, &cause))
        return warn_skipped(experiment, folder, &cause);
    if (!is_experiment(&meta) || !is_active(&meta)) return true;
    ListedExperiment listed = {meta.name, folder};
    return find_any_run(folder, &listed.has_runs) && vec_push(&experiment->arena, listing, listed);
}

bool read_file_store(Experiment *experiment, const char *path, const char *wanted, Error *error) {
    Arena *arena = &experiment->arena;
    Listing listing = {0};
    TextVec folders = {0}, runs = {0};
    TRY(list_experiment(experiment, path, &listing));
    if (!listing.count && !list_folder(arena, path, &folders)) return fail(error, "%s", strerror(errno));
    for (size_t i = 0; i < folders.count; i++)
        TRY(list_experiment(experiment, path_join(arena, path, folders.items[i]), &listing));
    const ListedExperiment *chosen;
    TRY(choose_experiment(experiment, &listing, wanted, &chosen, error));
    if (!list_folder(arena, chosen->key, &runs)) return fail(error, "%s: %s", chosen->key, strerror(errno));
    Buffer text = {0};
    for (size_t i = 0; i < runs.count; i++) {
        char *folder = path_join(arena, chosen->key, runs.items[i]);
        TRY(folder && read_run(experiment, folder, &text));
    }
    return true;
}
