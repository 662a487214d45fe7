#pragma once

#include "base/error.h"

// Returns the exit status, which is EXIT_BAD_INPUT only when `build` is not this executable's.
int run_task(const char *build, Error *error);
