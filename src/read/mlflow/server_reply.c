// What python/stepscope/services/tracking.py fetches from an MLflow server.
#include "base/json/objects.h"
#include "read/mlflow/store.h"

static bool load_metric(Arena *arena, const json_t *points, Data *data) {
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i), *value = json_array_get(point, 2);
        Datum datum = {json_integer_value(json_array_get(point, 0)), json_integer_value(json_array_get(point, 1)),
                       json_is_number(value) ? json_number_value(value) : NAN};
        if (datum.time >= 0 && datum.time < LATEST_TICK) TRY(vec_push(arena, data, datum));
    }
    return true;
}

static bool load(Arena *arena, const MlflowRun *run, RunData *data) {
    const json_t *params = json_object_get(run->origin, "params"), *metrics = json_object_get(run->origin, "metrics"),
                 *keys = json_object_get(run->origin, "metric_keys");
    for (size_t i = 0; i < PARAM_COUNT; i++) data->params[i] = text_member(params, mlflow_params[i]);
    for (size_t i = 0; i < METRIC_COUNT; i++)
        TRY(load_metric(arena, json_object_get(metrics, mlflow_metrics[i]), &data->metrics[i]));
    for (size_t i = 0; i < json_array_size(keys); i++)
        data->has_host_gpu_metrics |= is_host_gpu_metric(str(json_string_value(json_array_get(keys, i))));
    const char *profile = text_member(run->origin, "profile"), *fault = text_member(run->origin, "fault");
    data->has_profile = profile != NULL;
    return (!profile || buffer_add(arena, &data->profile, str(profile))) &&
           (!fault || add_fault(arena, data, "%s", fault));
}

bool read_server_reply(Experiment *experiment, json_t *reply, const char *wanted, Error *error) {
    if (!experiment->replies) experiment->replies = json_array();
    TRY(json_array_append(experiment->replies, reply) == 0);
    Listing listing = {0};
    const char *name;
    json_t *runs, *experiments = json_object_get(reply, "experiments");
    json_object_foreach(experiments, name, runs) {
        bool has_runs = json_is_true(runs) || json_array_size(runs);
        TRY(vec_push(&experiment->arena, &listing, (ListedExperiment){name, name, has_runs}));
    }
    const ListedExperiment *chosen;
    TRY(choose_experiment(experiment, &listing, wanted, &chosen, error));
    runs = json_object_get(experiments, chosen->key);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        json_t *about = json_array_get(runs, i);
        MlflowRun run = {.id = text_member(about, "id"),
                         .name = text_member(about, "name"),
                         .parent = text_member(about, "parent"),
                         .status = mlflow_status(str(text_member(about, "status"))),
                         .load = load,
                         .origin = about};
        TRY(!run.id || add_mlflow_run(experiment, run));
    }
    return true;
}
