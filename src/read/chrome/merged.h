// One trace file into which several ranks' traces were merged.
#pragma once

#include "model/builder.h"

// Counts the processes that train, into Facts.processes. With `wanted` not UNKNOWN, keeps only that one of them, with
// its devices, and gives the capture its rank. For a capture that is being built.
bool split_merged_ranks(Builder *builder, int64_t wanted);
