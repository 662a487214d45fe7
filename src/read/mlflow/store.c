#include "read/mlflow/store.h"

#include "base/files.h"
#include "base/io/stream.h"
#include "read/itwinai/csv_files.h"

#include <ctype.h>
#include <sys/stat.h>

const char *const mlflow_params[] = {"strategy", "global_world_size", "global_rank", "batch_size", "probing_interval"};
const char *const mlflow_metrics[] = {"epoch_time_s", "gpu_power_W", "gpu_utilization_percent"};

void experiment_free(Experiment *experiment) {
    for (size_t i = 0; i < experiment->databases.count; i++) close_database_store(experiment->databases.items[i]);
    json_decref(experiment->replies);
    arena_free(&experiment->arena);
    *experiment = (Experiment){0};
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const ListedExperiment *)a)->name, ((const ListedExperiment *)b)->name);
}

static const ListedExperiment *find_listed(const Listing *listing, const char *name) {
    for (size_t i = 0; i < listing->count; i++)
        if (!strcmp(listing->items[i].name, name)) return &listing->items[i];
    return NULL;
}

static const ListedExperiment *find_obvious(const Listing *listing) {
    const ListedExperiment *used = NULL, *usual = find_listed(listing, "unnamed-experiment");
    for (size_t i = 0; i < listing->count; i++) {
        if (!listing->items[i].has_runs) continue;
        if (used) return usual && usual->has_runs ? usual : NULL;
        used = &listing->items[i];
    }
    return used;
}

bool choose_experiment(Experiment *experiment, Listing *listing, const char *wanted, const ListedExperiment **chosen,
                       Error *error) {
    vec_sort(listing, compare_names);
    *chosen = wanted ? find_listed(listing, wanted) : find_obvious(listing);
    experiment->offered = *listing;
    experiment->lacks_choice = !*chosen;
    if (*chosen) return (experiment->name = text_copy(&experiment->arena, str((*chosen)->name))) != NULL;
    Buffer names = {0};
    bool has_runs = false;
    for (size_t i = 0; i < listing->count; i++) {
        TRY(buffer_format(&experiment->arena, &names, "%s%s", i ? ", " : "", listing->items[i].name));
        has_runs |= listing->items[i].has_runs;
    }
    if (wanted) return fail(error, "it has no experiment '%s'; it has: %s", wanted, names.count ? names.items : "none");
    if (!has_runs) return fail(error, "it holds no run");
    return fail(error, "it has several experiments; choose one with --experiment: %s", names.items);
}

bool add_mlflow_run(Experiment *experiment, MlflowRun run) {
    uint32_t row;
    if (!run.name || !run.name[0]) run.name = run.id;
    if (run.parent && !run.parent[0]) run.parent = NULL;
    TRY(intern(&experiment->arena, &experiment->ids, str(run.id), &row));
    return row < experiment->runs.count || vec_push(&experiment->arena, &experiment->runs, run);
}

Status mlflow_status(Str text) {
    if (str_is_any(text, "RUNNING 1")) return STATUS_RUNNING;
    if (str_is_any(text, "FINISHED 3")) return STATUS_FINISHED;
    if (str_is_any(text, "FAILED 4")) return STATUS_FAILED;
    return str_is_any(text, "KILLED 5") ? STATUS_KILLED : STATUS_UNKNOWN;
}

bool is_host_gpu_metric(Str key) { return str_starts(key, "system/") && str_has(key, "/gpu_"); }

bool add_fault(Arena *arena, RunData *data, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *fault = text_vformat(arena, format, arguments);
    va_end(arguments);
    return fault && vec_push(arena, &data->faults, fault);
}

static bool is_local(const char *uri) {
    return str_starts(str(uri), "file:") || !(str_has(str(uri), "://") || str_starts(str(uri), "mlflow-artifacts:"));
}

const char *local_path_of(Arena *arena, const char *uri) {
    Str rest = str(uri);
    if (!str_starts(rest, "file:")) return uri;
    size_t start = strlen(str_starts(rest, "file://localhost/") ? "file://localhost"
                          : str_starts(rest, "file://")         ? "file://"
                                                                : "file:");
    char *path = text_copy(arena, str_skip(rest, start)), *out = path;
    if (!path) return NULL;
    for (const char *at = path; *at; at++) {
        bool is_escape = *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *out++ = (char)(is_escape ? strtol((char[]){at[1], at[2], '\0'}, NULL, 16) : *at);
        at += is_escape ? 2 : 0;
    }
    *out = '\0';
    return path;
}

static bool load_profile_from(Arena *arena, const char *folder, RunData *data) {
    const char *path = path_join(arena, folder, PROFILE_ARTIFACT);
    struct stat status;
    Stream *stream;
    Error cause = {0};
    TRY(path);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return true;
    if (!stream_open(arena, path, &stream, &cause)) return add_fault(arena, data, "%s: %s", path, error_text(&cause));
    data->has_profile = read_study_file(arena, stream, &data->profile, &cause);
    stream_close(stream);
    if (!data->has_profile) data->profile.count = 0;
    return data->has_profile || add_fault(arena, data, "%s: %s", path, error_text(&cause));
}

bool load_profile(Arena *arena, const MlflowRun *run, const char *const *nearby, RunData *data) {
    for (; *nearby && !data->has_profile; nearby++) TRY(load_profile_from(arena, *nearby, data));
    if (data->has_profile || !run->artifact_uri || !is_local(run->artifact_uri)) return true;
    return load_profile_from(arena, local_path_of(arena, run->artifact_uri), data);
}
