#pragma once

#include "model/vocabulary.h"
#include "read/run/manifest.h"

// Tells, of a log with no exit record, whether its writer is still at work. `last_wall_ns` is when it last wrote and
// `interval_ns` how long it may be silent. STATUS_UNKNOWN when the recording stopped because it could not write.
// A thinned log may be silent for good, and then its file's date tells.
Status status_of_open_log(const char *path, const RunManifest *manifest, int64_t last_wall_ns, int64_t interval_ns,
                          bool is_thinned);
