// Ranks that only a file's name gives.
#pragma once

#include "base/numbers.h"

// The number after the last "rank", as in "job_rank_3.json"; UNKNOWN when there is none, or the rank is a local one.
int64_t rank_in_name(Str name);

// The number with which a name ends, extensions aside, as in "trace_3.json"; UNKNOWN when there is none.
int64_t number_ending_name(Str name);
