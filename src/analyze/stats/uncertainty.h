// How far the mean of a series can be trusted when neighbours are alike, as step times are.
#pragma once

#include "model/results/comparison.h"

// The variance of an estimate, and the degrees of freedom with which that is known.
typedef struct {
    double variance, freedom;
} Spread;

// Of the mean of two or more values, in the order in which they came.
Spread spread_of_mean(const double *values, size_t count);

// Of the sum of two independent estimates.
Spread spread_of_sum(Spread a, Spread b);

static inline Spread spread_scaled(Spread spread, double factor) {
    return (Spread){spread.variance * factor * factor, spread.freedom};
}

enum { BLOCKS = 24 };

// How a series goes from its start to its end, so that a drift that two runs share is not taken for noise.
typedef struct {
    size_t count; // 0 for a series that is too short to say
    double blocks[BLOCKS];
    double variance; // its part of the estimate's
} Course;

typedef struct {
    double value;
    Spread spread;
    Course course;
} Estimate;

// Of one or more values, in the order in which they came.
Estimate estimate_mean(const double *values, size_t count);
Estimate estimate_scaled(Estimate estimate, double factor);

// Both values are above 0.
Change estimate_change(Estimate before, Estimate after);

static inline Verdict verdict_of(Change change) {
    return change.low > 0 ? VERDICT_SLOWER : change.high < 0 ? VERDICT_FASTER : VERDICT_WITHIN_NOISE;
}
