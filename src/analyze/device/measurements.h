// Sums up the hardware counters that were measured for kernels, over their launches.
#pragma once

#include "model/capture.h"

typedef struct {
    int64_t launches;
    uint32_t last_launch;
    double sum, least, most;
    double weighted_sum, weights;
} Tally;

// A launch counts once, though a metric can be in several sections.
void tally_measurement(Tally *tally, const Measurement *measurement, double weight);

// NAN when there were no values.
double weighted_mean(const Tally *tally);

typedef struct {
    StringId name;
    uint32_t flags; // as in Traits
    int64_t launches;
    Tally tallies[KERNEL_METRIC_COUNT]; // shares are weighted by the launch's length
    double squares;                     // of the lengths
} MeasuredKernel;

typedef VEC(MeasuredKernel) MeasuredKernels;

bool find_measured_kernels(Arena *arena, const Capture *capture, MeasuredKernels *kernels);
