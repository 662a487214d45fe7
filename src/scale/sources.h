// Finds what the paths hold, and makes a study of it.
#pragma once

#include "engine/query/query.h"
#include "read/itwinai/run_tree.h"

typedef struct {
    const char *experiment; // these two may be NULL
    const char *strategy;   // for runs and traces that were not recorded with one

    TextVec run_names; // none means all
    Question question;
    RunOptions options;
} StudyRequest;

// The caller frees study->arena, even after a failure.
bool read_study(const TextVec *paths, const StudyRequest *request, Study *study, Error *error);

// Whether any of the paths is a server, or holds an MLflow store or itwinai's CSV files.
bool holds_tracked_study(const TextVec *paths);

// For runs and traces that have been found already.
bool read_study_of_runs(const Found *found, const StudyRequest *request, Study *study, Error *error);

// Adds the runs of the MLflow store or server at `place`, which is a path or a URI.
bool read_experiment(Experiment *experiment, const char *place, const char *wanted, const TextVec *run_names,
                     Error *error);
