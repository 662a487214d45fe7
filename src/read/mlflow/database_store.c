// MLflow's SQLite store. A job may be writing to it, so it is opened in place, under SQLite's locks.
#include "base/files.h"
#include "read/mlflow/store.h"

#include <fcntl.h>
#include <float.h>
#include <sqlite3.h>
#include <unistd.h>

enum { PATIENCE_MS = 10000, VERSION_AT = 18, WRITE_AHEAD_VERSION = 2 };
enum { EXPERIMENTS, RUNS, PARAMS, METRICS, HOST_METRICS, QUERY_COUNT };

#define TAG(key) "(select value from tags where run_uuid = r.run_uuid and key = '" key "')"

// The "+" keeps SQLite off the primary keys, which start with the key and so would pass over every run's rows.
static const char *const queries[] = {
    "select name, experiment_id, exists(select 1 from runs r where r.experiment_id = e.experiment_id and "
    "r.lifecycle_stage = 'active') from experiments e where lifecycle_stage = 'active'",
    "select run_uuid, coalesce(" TAG(NAME_TAG) ", name), " TAG(
        PARENT_TAG) ", artifact_uri, status from runs r "
                    "where experiment_id = ?1 and lifecycle_stage = 'active' order by run_uuid",
    "select key, value from params where run_uuid = ?1",
    "select key, timestamp, step, value, is_nan from metrics where run_uuid = ?1 and +key in (?2, ?3, ?4)",
    "select key from latest_metrics where run_uuid = ?1",
};

struct DatabaseStore {
    const char *path, *experiment_id;
    sqlite3 *handle;
    sqlite3_stmt *statements[QUERY_COUNT];
};

void close_database_store(DatabaseStore *store) {
    for (size_t i = 0; i < QUERY_COUNT; i++) sqlite3_finalize(store->statements[i]);
    sqlite3_close(store->handle);
}

static bool read_head(const char *path, char head[32]) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    TRY(fd >= 0);
    bool is_sqlite = read_at(fd, head, 32, 0) == 32 && !memcmp(head, "SQLite format 3", sizeof "SQLite format 3");
    close(fd);
    return is_sqlite;
}

static bool open_store(Arena *arena, DatabaseStore *store, Error *error) {
    char head[32];
    if (!read_head(store->path, head)) return fail(error, "it is not an SQLite database");
    const char *log = text_format(arena, "%s-wal", store->path);
    Buffer uri = {0};
    TRY(log && buffer_add(arena, &uri, STR("file:")));
    for (const char *at = store->path; *at; at++) TRY(buffer_format(arena, &uri, "%%%02x", (unsigned char)*at));
    // Else SQLite would make the files of a write-ahead log beside the input.
    if (head[VERSION_AT] == WRITE_AHEAD_VERSION && access(log, F_OK) != 0)
        TRY(buffer_add(arena, &uri, STR("?immutable=1")));
    int code = sqlite3_open_v2(uri.items, &store->handle, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL);
    if (code != SQLITE_OK) return code != SQLITE_NOMEM && fail(error, "%s", sqlite3_errmsg(store->handle));
    sqlite3_busy_timeout(store->handle, PATIENCE_MS);
    sqlite3_db_config(store->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(store->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    return true;
}

bool sniff_database_store(const char *path, bool *is_store) {
    Arena arena = {0};
    DatabaseStore store = {.path = path};
    Error cause = {0};
    *is_store = open_store(&arena, &store, &cause);
    int code =
        *is_store ? sqlite3_exec(store.handle, "select run_uuid from runs limit 0", NULL, NULL, NULL) : SQLITE_OK;
    bool done = *is_store ? code != SQLITE_NOMEM : cause.message[0] != '\0';
    // One that cannot be read at all goes by its name, so that the error is the database's own.
    if (code != SQLITE_OK) *is_store = code != SQLITE_ERROR && str_ends(str(path), ".db");
    close_database_store(&store);
    arena_free(&arena);
    return done;
}

static Str text_at(sqlite3_stmt *row, int column) { return str((const char *)sqlite3_column_text(row, column)); }

// Gives NULL for null.
static bool copy_at(Arena *arena, sqlite3_stmt *row, int column, const char **copy) {
    *copy = NULL;
    if (sqlite3_column_type(row, column) == SQLITE_NULL) return true;
    Str text = text_at(row, column);
    return text.data && (*copy = text_copy(arena, text));
}

typedef bool (*RowTaker)(Arena *arena, sqlite3_stmt *row, void *context);

static bool each_row(Arena *arena, DatabaseStore *store, size_t query, const char *key, RowTaker take, void *context,
                     Error *error) {
    sqlite3_stmt **statement = &store->statements[query];
    if (!*statement && sqlite3_prepare_v2(store->handle, queries[query], -1, statement, NULL) != SQLITE_OK)
        return fail(error, "%s", sqlite3_errmsg(store->handle));
    if (key) sqlite3_bind_text(*statement, 1, key, -1, SQLITE_STATIC);
    for (int i = 0; query == METRICS && i < METRIC_COUNT; i++)
        sqlite3_bind_text(*statement, 2 + i, mlflow_metrics[i], -1, SQLITE_STATIC);
    int code;
    while ((code = sqlite3_step(*statement)) == SQLITE_ROW && take(arena, *statement, context)) {
        // A column's text may take memory, and is NULL without it.
        TRY(sqlite3_errcode(store->handle) != SQLITE_NOMEM);
    }
    if (code != SQLITE_ROW && code != SQLITE_DONE) error_set(error, "%s", sqlite3_errmsg(store->handle));
    sqlite3_reset(*statement);
    return code == SQLITE_DONE;
}

static bool take_param(Arena *arena, sqlite3_stmt *row, void *context) {
    RunData *data = context;
    for (size_t i = 0; i < PARAM_COUNT; i++)
        if (str_is(text_at(row, 0), mlflow_params[i])) TRY(copy_at(arena, row, 1, &data->params[i]));
    return true;
}

static bool take_metric(Arena *arena, sqlite3_stmt *row, void *context) {
    RunData *data = context;
    Datum datum = {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2), sqlite3_column_double(row, 3)};
    // Infinities are stored as the largest numbers.
    if (sqlite3_column_int(row, 4) || fabs(datum.value) >= DBL_MAX) datum.value = NAN;
    for (size_t i = 0; i < METRIC_COUNT && datum.time >= 0 && datum.time < LATEST_TICK; i++)
        if (str_is(text_at(row, 0), mlflow_metrics[i])) return vec_push(arena, &data->metrics[i], datum);
    return true;
}

static bool take_metric_key(Arena *arena, sqlite3_stmt *row, void *context) {
    (void)arena;
    ((RunData *)context)->has_host_gpu_metrics |= is_host_gpu_metric(text_at(row, 0));
    return true;
}

static bool load(Arena *arena, const MlflowRun *run, RunData *data) {
    DatabaseStore *store = run->origin;
    Error cause = {0};
    if (!each_row(arena, store, PARAMS, run->id, take_param, data, &cause) ||
        !each_row(arena, store, METRICS, run->id, take_metric, data, &cause) ||
        !each_row(arena, store, HOST_METRICS, run->id, take_metric_key, data, &cause))
        TRY(cause.message[0] && add_fault(arena, data, "%s: %s", store->path, cause.message));
    const char *nearby[] = {"mlruns", "mlartifacts", NULL};
    for (const char **folder = nearby; *folder; folder++)
        TRY(*folder = text_format(arena, "%.*s/%s/%s/%s/artifacts", STR_ARGS(path_folder(str(store->path))), *folder,
                                  store->experiment_id, run->id));
    return load_profile(arena, run, nearby, data);
}

static bool take_experiment(Arena *arena, sqlite3_stmt *row, void *listing) {
    ListedExperiment listed = {.has_runs = sqlite3_column_int(row, 2)};
    TRY(copy_at(arena, row, 0, &listed.name) && copy_at(arena, row, 1, &listed.key));
    return !listed.name || !listed.key || vec_push(arena, (Listing *)listing, listed);
}

static bool take_run(Arena *arena, sqlite3_stmt *row, void *context) {
    Experiment *experiment = context;
    MlflowRun run = {
        .status = mlflow_status(text_at(row, 4)), .load = load, .origin = vec_last(&experiment->databases)};
    TRY(copy_at(arena, row, 0, &run.id) && copy_at(arena, row, 1, &run.name) && copy_at(arena, row, 2, &run.parent) &&
        copy_at(arena, row, 3, &run.artifact_uri));
    return !run.id || add_mlflow_run(experiment, run);
}

bool read_database_store(Experiment *experiment, const char *path, const char *wanted, Error *error) {
    Arena *arena = &experiment->arena;
    DatabaseStore *store = arena_new(arena, DatabaseStore, 1);
    Listing listing = {0};
    const ListedExperiment *chosen;
    TRY(store && (store->path = text_copy(arena, str(path))) && vec_push(arena, &experiment->databases, store));
    TRY(open_store(arena, store, error) &&
        each_row(arena, store, EXPERIMENTS, NULL, take_experiment, &listing, error) &&
        choose_experiment(experiment, &listing, wanted, &chosen, error));
    store->experiment_id = chosen->key;
    return each_row(arena, store, RUNS, chosen->key, take_run, experiment, error);
}
