// What `serve` shares with `scale`.
#pragma once

#include "options/reading.h"
#include "scale/sources.h"

#define EXPERIMENT_OPTION                                                                                              \
    { "experiment", 0, "NAME", "the MLflow experiment, when the store has several" }

// Prints its warnings. The caller frees study->arena, even after a failure.
bool job_read_study(RunAccess *job, Arguments *arguments, const TextVec *paths, Study *study, Error *error);
