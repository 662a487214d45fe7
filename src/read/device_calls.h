// What the names of GPU libraries' calls and kernels mean, whichever profiler recorded them.
#pragma once

#include "model/vocabulary.h"

// For a call into CUDA, HIP or the like. Sets `number` where the role has one.
Role role_of_runtime_call(Str name, int64_t *number);
Role role_of_kernel(Str name);
