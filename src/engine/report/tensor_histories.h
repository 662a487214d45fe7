// Gathers the saved tensors that the rules judge.
#pragma once

#include "analyze/tensors/histories.h"
#include "engine/run/run.h"

// Of the selected ranks, from the lowest, as many as fit in an allowance of memory.
bool gather_histories(Arena *arena, Run *run, const Question *question, RunTensors *tensors, Error *error);

// The same for another run, which is opened for this alone.
bool gather_histories_at(Arena *arena, const char *path, const Question *question, RunTensors *tensors, Error *error);
