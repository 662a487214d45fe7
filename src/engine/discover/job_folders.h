#pragma once

#include "engine/discover/paths.h"

// SageMaker puts a job's tensors beside its profiler's output. Where a folder holds one of each, they become one run.
bool join_job_folders(Arena *arena, Found *found);
