// The runs of an MLflow experiment, as far as a scaling study needs them. A run's place in the tree is read at once,
// and its data only when asked for, so that memory holds one worker's at a time.
#pragma once

#include "model/interner.h"
#include "model/results/study.h"

#include <jansson.h>

#define PARENT_TAG "mlflow.parentRunId"
#define NAME_TAG "mlflow.runName"

enum { PARAM_STRATEGY, PARAM_WORLD_SIZE, PARAM_RANK, PARAM_BATCH_SIZE, PARAM_INTERVAL, PARAM_COUNT };
enum { METRIC_EPOCH_TIME, METRIC_POWER, METRIC_UTILIZATION, METRIC_COUNT };
extern const char *const mlflow_params[PARAM_COUNT], *const mlflow_metrics[METRIC_COUNT];

typedef struct {
    const char *params[PARAM_COUNT]; // NULL when absent
    Data metrics[METRIC_COUNT];      // times are milliseconds, and a value that is not finite is NAN
    bool has_host_gpu_metrics;       // MLflow's own, which cover every GPU of the machine
    Buffer profile;
    bool has_profile;
    TextVec faults; // each reads on from the run's name
} RunData;

typedef struct MlflowRun MlflowRun;

struct MlflowRun {
    const char *id, *name;
    const char *parent;       // NULL at the top
    const char *artifact_uri; // may be NULL
    Status status;
    // Fails only when memory runs out.
    bool (*load)(Arena *arena, const MlflowRun *run, RunData *data);
    void *origin; // for `load`
};

typedef struct DatabaseStore DatabaseStore;

typedef struct {
    const char *name, *key;
    bool has_runs;
} ListedExperiment;

typedef VEC(ListedExperiment) Listing;

// May gather the runs of several stores; a run that is in two counts once. A zeroed one is empty.
typedef struct {
    Arena arena;
    const char *name;
    VEC(MlflowRun) runs;
    Interner ids; // in the order of `runs`
    TextVec warnings;
    VEC(DatabaseStore *) databases;
    json_t *replies;
    Listing offered;   // the experiments of the store that was read last
    bool lacks_choice; // that store could be read, but choose_experiment found none to take
} Experiment;

void experiment_free(Experiment *experiment);

// Each adds the active runs of the experiment called `wanted`. For NULL, see choose_experiment. No error names `path`.
bool read_file_store(Experiment *experiment, const char *path, const char *wanted, Error *error);
bool read_database_store(Experiment *experiment, const char *path, const char *wanted, Error *error);
// `reply` is what python/stepscope/services/tracking.py has fetched from a server.
bool read_server_reply(Experiment *experiment, json_t *reply, const char *wanted, Error *error);

// These fail only when memory runs out. The folder of one experiment counts as a file store.
bool sniff_file_store(const char *path, bool *is_store);
bool sniff_database_store(const char *path, bool *is_store);

// The file store's two formats.
typedef struct {
    const char *name, *run_id, *run_name, *experiment_id, *artifact_uri, *status, *stage; // NULL when absent
} Meta;

bool parse_meta(Arena *arena, Str text, Meta *meta, Error *error);
bool parse_metric_lines(Arena *arena, Str text, Data *data, size_t *damaged_lines);

// The rest is for the stores.

// With no name wanted: the only experiment that has runs, or else itwinai's default one. A failure lists them all.
bool choose_experiment(Experiment *experiment, Listing *listing, const char *wanted, const ListedExperiment **chosen,
                       Error *error);
bool add_mlflow_run(Experiment *experiment, MlflowRun run);
// Of a word or a number.
Status mlflow_status(Str text);
bool is_host_gpu_metric(Str key);
bool add_fault(Arena *arena, RunData *data, const char *format, ...) PRINTF_LIKE(3, 4);
// A store may have been moved, so the folders `nearby`, which end with a NULL, are tried before the recorded place.
bool load_profile(Arena *arena, const MlflowRun *run, const char *const *nearby, RunData *data);
void close_database_store(DatabaseStore *store);

// The path in a `file:` URI, or a path as it is. NULL when memory runs out.
const char *local_path_of(Arena *arena, const char *uri);
