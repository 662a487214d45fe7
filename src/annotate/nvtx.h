// Repeats steps, spans and phases as NVTX ranges, when a tool such as Nsight Systems has asked for those. Otherwise
// each call costs one load.
#pragma once

#include "base/text.h"

// Tells what to call the ranges of one of the log's labels.
void nvtx_name_label(int label, Str name);
void nvtx_mark_label(int label, bool begins);

// For marks that are made outside a recording.
void nvtx_mark(const char *name, bool begins);
