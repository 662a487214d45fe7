// Compares two runs, of any sources.
#pragma once

#include "engine/query/query.h"
#include "model/results/comparison.h"

// The question applies to both. The caller frees `comparison`, even after a failure; it outlives the runs.
bool compare_runs(Run *before, Run *after, const Question *question, Comparison *comparison, Error *error);
