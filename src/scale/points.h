// A study's jobs, pooled into a point for each strategy and number of workers. Unknown figures are NAN.
#pragma once

#include "model/results/study.h"
#include "scale/curve.h"

// What the work in an epoch or a step does as workers are added: it stays, grows with them, or neither.
typedef enum { SCALING_UNKNOWN, SCALING_STRONG, SCALING_WEAK, SCALING_MIXED } Scaling;

typedef enum { TOLD_BY_SAMPLES, TOLD_BY_USER, TOLD_BY_STEP_WORK, TOLD_BY_NOTHING } ScalingBasis;

typedef struct {
    size_t count;
    double mean, deviation, least, most;
} Statistics;

typedef struct {
    const char *strategy;
    int64_t workers;
    const StudyJob *jobs;
    size_t job_count, trial_count;
    unsigned flags; // those of any of its jobs

    Statistics epochs, steady_epochs; // seconds
    double epoch_samples, step_seconds, step_samples, global_batch, samples_per_s;
    double paced_epoch; // seconds that an epoch's steps take at the steady pace
    double watts;       // of all workers, sampled or not
    double joules, coverage, utilization;
    int64_t sampled_workers;
    TimeSplit split;
    bool is_estimate; // the split is from tables of operators

    // Against the strategy's baseline.
    double work, speedup, efficiency, steady_speedup, steady_efficiency;
    double shares[CAUSE_COUNT]; // of the time that the speed-up is about
    bool has_shares;
    double step_shares[CAUSE_COUNT]; // of a steady step; all 0 when not known
    bool is_sound; // it has a time to advise by, and not just that of a warm-up where other sizes went further
} ScalingPoint;

typedef struct {
    const char *name;
    ScalingPoint *points; // in rising order
    size_t count;
    const ScalingPoint *baseline; // the smallest that has a time; NULL if none has
    const ScalingPoint *largest;  // of those that are sound
    bool is_by_step;              // more have steady steps than whole epochs
    bool is_paced;                // more have steady steps than steady epochs, so the steady figures are from steps
    bool advises_by_steady;       // the mean of all epochs is too far from how a long job would run
    Scaling scaling;
    ScalingBasis basis;
    bool overrules_scaling, overrules_samples; // counted samples are not as the options say
    bool has_curve;
    ScalingCurve curve; // of the time for the baseline's work
} Strategy;

typedef struct {
    Scaling scaling;      // SCALING_UNKNOWN to have it found
    double epoch_samples; // at a strategy's smallest size; NAN when not given
    double price;         // of one worker for an hour; NAN when not given
    I64Vec forecast_sizes;
} ScaleOptions;

#define PLAIN_SCALE_OPTIONS ((ScaleOptions){.epoch_samples = NAN, .price = NAN})

typedef VEC(ScalingPoint) ScalingPoints;
typedef VEC(Strategy) Strategies;

// Sorts the study's jobs, which the points then borrow.
bool pool_jobs(Arena *arena, Study *study, ScalingPoints *points);
bool relate_points(Arena *arena, ScalingPoints *points, const ScaleOptions *options, Strategies *strategies);

Statistics epoch_statistics(const StudyJob *jobs, size_t count, bool is_steady);

static inline const ScalingPoint *points_end(const Strategy *strategy) { return strategy->points + strategy->count; }

// Of an epoch, or of a step.
static inline double unit_seconds(const Strategy *strategy, const ScalingPoint *point) {
    return strategy->is_by_step ? point->step_seconds : point->epochs.mean;
}

// The same without warm-up and profiled windows.
static inline double steady_seconds(const Strategy *strategy, const ScalingPoint *point) {
    if (strategy->is_by_step) return point->step_seconds;
    return strategy->is_paced ? point->paced_epoch : point->steady_epochs.mean;
}

// The verdict, the curve and the recommendation go by these three.
static inline double advised_seconds(const Strategy *strategy, const ScalingPoint *point) {
    return strategy->advises_by_steady ? steady_seconds(strategy, point) : unit_seconds(strategy, point);
}

static inline double advised_speedup(const Strategy *strategy, const ScalingPoint *point) {
    return strategy->advises_by_steady ? point->steady_speedup : point->speedup;
}

static inline double advised_efficiency(const Strategy *strategy, const ScalingPoint *point) {
    return strategy->advises_by_steady ? point->steady_efficiency : point->efficiency;
}

// The part of 1 - efficiency that is due to the cause. Below 0 where the cause has become cheaper.
static inline double efficiency_lost(const Strategy *strategy, const ScalingPoint *point, Cause cause) {
    if (!strategy->baseline || !strategy->baseline->has_shares || !point->has_shares) return NAN;
    return point->shares[cause] - point->efficiency * strategy->baseline->shares[cause];
}

static inline double computation_fraction(TimeSplit split) {
    return split.total > 0 ? split.computation / split.total : NAN;
}

static inline double fraction_against_communication(TimeSplit split) {
    double both = split.computation + split.communication;
    return split.total > 0 && both > 0 ? split.computation / both : NAN;
}

#define HOUR_S 3600.0
