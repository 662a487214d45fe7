// Splits a stretch of a thread's time into work and waiting, by its stack samples.
#pragma once

#include "model/capture.h"
#include "model/tables/table.h"

typedef struct {
    double working, blocked, count;
} SampleTally;

static inline void tally_sample(SampleTally *tally, const Sample *sample) {
    *(sample->state == STATE_WAITING ? &tally->blocked : &tally->working) += (double)sample->weight;
    tally->count++;
}

typedef struct {
    Value cpu, blocked;
} CpuSplit;

// Null with no samples. What they leave uncovered of `total` is time spent ready to run, with no core free.
static inline CpuSplit split_cpu_time(const SampleTally *tally, int64_t total) {
    double sampled = tally->working + tally->blocked;
    if (sampled <= 0) return (CpuSplit){NO_VALUE, NO_VALUE};
    bool is_short_by_chance = sampled * (1 + 2 / sqrt(tally->count)) >= (double)total;
    double scale = is_short_by_chance ? (double)total / sampled : 1;
    return (CpuSplit){integer(llround(tally->working * scale)), integer(llround(tally->blocked * scale))};
}
