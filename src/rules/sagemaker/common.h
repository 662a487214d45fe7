// What SageMaker Debugger's profiler rules have in common.
#pragma once

#include "model/intervals.h"
#include "rules/core/readings.h"
#include "rules/device/device.h"

// Every one of them takes it, as its first parameter.
#define SCAN_INTERVAL_PARAMETER                                                                                        \
    { "scan_interval_us", 60e6, 1, 1e15, "how often a window of readings is judged" }
#define PATIENCE_PARAMETER                                                                                             \
    { "patience", 1000, 0, 1e15, "judge a GPU only after more than this many readings" }
#define PERCENT_PARAMETER(name, value, help)                                                                           \
    { name, value, 0, 100, help }
enum { SCAN_INTERVAL };

// One GPU's rows of `gpu_load`, without start-up and shutdown where those are known.
typedef struct {
    const Table *table;
    Str host, device;
    VEC(size_t) rows;
} GpuSeries;

typedef VEC(GpuSeries) GpuSeriesList;

// Those with more readings than `patience`.
bool list_gpus(const RuleContext *context, double patience, GpuSeriesList *gpus);

// A column's values, with NAN for null. NULL when memory runs out.
const double *series_values(const RuleContext *context, const GpuSeries *gpu, const char *column);

// The latest `window` readings at the end of each scan interval, once patience has run out. Of a running job only the
// last counts, so that a rule does not stay fired.
bool list_windows(const RuleContext *context, const GpuSeries *gpu, double patience, double window, Intervals *windows);

// NAN when the window has no values. `scratch` is reused from call to call.
bool window_quantile(const RuleContext *context, const double *values, Interval window, double fraction,
                     RealVec *scratch, double *result);

// Adds the finding with no prediction. It is a warning only if `share` of the time is at stake and no other finding
// has its cause.
bool fire(RuleContext *context, double share, Finding finding);

// The same, with the GPU in the evidence.
bool fire_on_gpu(RuleContext *context, const GpuSeries *gpu, double share, Finding finding);
