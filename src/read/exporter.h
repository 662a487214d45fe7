// Nsight's own reports are in closed formats, which only NVIDIA's programs can open. Where the program is not on
// PATH, the error gives the command to run.
#pragma once

#include "base/text.h"

// Writes an SQLite export over `output`.
bool export_with_nsys(Arena *arena, const char *report, const char *output, Error *error);

// Gives the raw page as CSV.
bool export_with_ncu(Arena *arena, const char *report, Buffer *csv, Error *error);
// Fails as that would for want of `ncu`, but does not open the report.
bool require_ncu(Arena *arena, const char *report, Error *error);
