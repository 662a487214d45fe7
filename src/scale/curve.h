// Fits how the time for a fixed amount of work depends on the number of workers, n:
//
//     fixed + divided / n + growing * (log2(n) or n)
//
// with no coefficient below 0. The first two terms are Amdahl's law. The third is used only when they miss the data.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { FEWEST_SIZES = 3 };

typedef enum { GROWS_NOT, GROWS_BY_LOG, GROWS_LINEARLY, GROWTH_COUNT } Growth;

typedef struct {
    double workers, time; // both above 0
} Timing;

typedef struct {
    Growth growth;
    double fixed, divided, growing;
    double squares; // of the relative errors, summed
} Fit;

typedef struct {
    const Timing *timings; // borrowed
    size_t count;
    Fit fits[GROWTH_COUNT];
    Growth chosen;
} ScalingCurve;

// `timings` are of at least FEWEST_SIZES distinct sizes, in rising order.
ScalingCurve fit_curve(const Timing *timings, size_t count);

typedef struct {
    double likely, low, high;
} Forecast;

Forecast forecast_time(const ScalingCurve *curve, double workers);
