// itwinai's table of one rank's operators and kernels: PyTorch's key_averages() as CSV.
#pragma once

#include "base/int_map.h"
#include "model/results/study.h"

#define PROFILE_ARTIFACT "torch_profiling_averages/torch_profiling_averages.csv"

// pandas writes a column of counts as 4.0 once it has held a gap.
static inline int64_t whole_count(double value) {
    return fabs(value) < 1e12 && value == floor(value) ? (int64_t)value : UNKNOWN;
}

static inline bool is_strategy(Str name) { return name.length && !memchr(name.data, '\0', name.length); }

// Times are microseconds.
typedef struct {
    const char *strategy; // NULL when no row is whole
    int64_t workers, rank;
    size_t first_damaged_line; // 0 for none
    TimeSplit estimate;        // with each kernel counted once
    TimeSplit as_itwinai;      // by its patterns of names, which count a kernel up to four times
} ProfileTable;

// Fails if the text is no such table.
bool parse_profile_table(Arena *arena, Str text, ProfileTable *table, Error *error);

// Adds the table to the job's estimate, or warns of why it cannot count. `seen` holds the ranks that have counted.
bool add_profile_table(Study *study, StudyJob *job, const ProfileTable *table, const char *source, IntMap *seen);
