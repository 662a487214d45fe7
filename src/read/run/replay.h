#pragma once

#include "read/reader.h"
#include "read/run/manifest.h"

// Adds one log's records to the capture. A loader worker's log adds tracks and samples to its rank's capture, and
// changes none of its facts. `tails` may be NULL.
bool replay_log(Builder *builder, const char *path, LogTails *tails, const RunManifest *manifest, bool is_worker,
                Error *error);

// ROLE_NONE for a named range, and for a number that this release does not know.
Role role_of_phase(int64_t phase);
