// What a job is doing just now: what a live view shows beside the report.
#pragma once

#include "model/tables/table.h"

enum { SNAPSHOT_STEPS = 60 };
enum { SNAPSHOT_HOST, SNAPSHOT_DEVICE, SNAPSHOT_UTILIZATION, SNAPSHOT_MEMORY, SNAPSHOT_POWER, SNAPSHOT_TEMPERATURE };

typedef struct {
    int64_t elapsed_ns;                   // from the job's start to the last that was recorded
    int64_t covered_ns;                   // the stretch that the report is about, when that is not all; else UNKNOWN
    int64_t steps;                        // so far, on the lowest rank
    int64_t step_lengths[SNAPSHOT_STEPS]; // the latest, in order
    size_t step_count;
    Table devices; // a row for each host's processors and each GPU, over the last few seconds
} Snapshot;
