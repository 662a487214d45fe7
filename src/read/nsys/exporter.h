// Nsight Systems' own reports are in a closed format, which only its `nsys export` can open.
#pragma once

#include "base/text.h"

// Writes over `output`. With no `nsys` on PATH, the error gives the command to run.
bool export_with_nsys(Arena *arena, const char *report, const char *output, Error *error);
