// How itwinai lays a study out in MLflow: a run for each job, and under it one for each worker, which holds the data.
// With Ray Tune, a run for each trial comes between.
#pragma once

#include "read/mlflow/store.h"

typedef struct {
    const MlflowRun *run;
    const MlflowRun *job;   // the run itself, when it has no children
    const MlflowRun *trial; // may be NULL
} WorkerRun;

typedef VEC(WorkerRun) WorkerRuns;

// The workers under the runs with these names, or for none under all runs at the top. Those of a job or a trial are
// adjacent. A name that no run has gets a warning.
bool list_workers(Experiment *experiment, const TextVec *names, WorkerRuns *workers);

// False unless the run says which point of the study it belongs to.
bool point_of(const RunData *data, const char **strategy, int64_t *workers);

bool add_tracked_jobs(Study *study, const WorkerRuns *workers);
