// A run folder's account of the job's setting and of how it ended.
#pragma once

#include "log/format.h"
#include "model/builder.h"

// Takes the records that tell of those, and passes over all others.
bool replay_setting(Builder *builder, const Record *record);

// After the log has been replayed. A rank's exception is its own, and a host's that of some process which never
// became a rank.
bool settle_outcome(Builder *builder, const char *log_path);
