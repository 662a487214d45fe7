// Adds what was saved of a window to its rank's recording. Errors do not name the path.
#pragma once

#include "read/reader.h"

// `own_windows` is the folder in which this rank saves its windows. `traced` is what earlier traces cover.
bool add_trace(Builder *builder, const char *path, const char *own_windows, const ReadOptions *options,
               Intervals *traced, Error *error);

// `path` is the window's manifest.
bool add_python_window(Builder *builder, const char *path, Error *error);
