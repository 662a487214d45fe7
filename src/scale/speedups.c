// Relates each point to the smallest of its strategy.
#include "scale/points.h"

// Samplers pad and loaders drop a last batch, so equal work is equal only to within this.
#define SAME_WORK 0.05
// A worker whose own work in a step has fallen below this share has had its batch cut.
#define SMALLER_STEP 0.85

static bool is_timed(const Strategy *strategy, const Point *point) { return unit_seconds(strategy, point) > 0; }

static double size_ratio(const Strategy *strategy, const Point *point) {
    return (double)point->workers / (double)strategy->baseline->workers;
}

static double samples_ratio(const Strategy *strategy, const Point *point) {
    const Point *baseline = strategy->baseline;
    return strategy->is_by_step ? point->step_samples / baseline->step_samples
                                : point->epoch_samples / baseline->epoch_samples;
}

static void choose_unit(Strategy *strategy) {
    size_t with_epochs = 0, with_steps = 0, with_steady_epochs = 0;
    for (Point *point = strategy->points; point < points_end(strategy); point++) {
        with_epochs += point->epochs.mean > 0;
        with_steps += point->step_seconds > 0;
        with_steady_epochs += point->steady_epochs.count > 0;
    }
    strategy->is_by_step = with_epochs < min_size(with_steps, 2);
    for (Point *point = strategy->points; point < points_end(strategy); point++) {
        if (!is_timed(strategy, point)) continue;
        if (!strategy->baseline) strategy->baseline = point;
        point->is_sound = strategy->is_by_step || point->steady_epochs.count || !with_steady_epochs;
        if (point->is_sound) strategy->largest = point;
    }
}

static void find_shares(const Strategy *strategy, Point *point) {
    double total = 0;
    for (const StudyJob *job = point->jobs; job < point->jobs + point->job_count; job++) {
        if (!strategy->is_by_step && !job->epochs.count) continue;
        const double *budget = strategy->is_by_step ? job->step_budget : job->loop_budget;
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
            point->shares[cause] += budget[cause];
            total += budget[cause];
        }
    }
    point->has_shares = total > 0;
    for (Cause cause = 0; cause < CAUSE_COUNT && point->has_shares; cause++) point->shares[cause] /= total;
}

static double own_work(const Point *point) {
    return point->step_seconds * (1 - point->shares[CAUSE_COMMUNICATION] - point->shares[CAUSE_STRAGGLER]);
}

static void tell_scaling(Strategy *strategy, Scaling given) {
    bool is_counted = true, is_strong = true, is_weak = true;
    size_t timed = 0;
    for (Point *point = strategy->points; point < points_end(strategy); point++) {
        if (!is_timed(strategy, point)) continue;
        double work = samples_ratio(strategy, point);
        timed++;
        is_counted &= work > 0;
        is_strong &= fabs(work - 1) <= SAME_WORK;
        is_weak &= fabs(work / size_ratio(strategy, point) - 1) <= SAME_WORK;
    }
    if (timed < 2) return;
    strategy->basis = given                  ? TOLD_BY_USER
                      : is_counted           ? TOLD_BY_SAMPLES
                      : strategy->is_by_step ? TOLD_BY_STEP_WORK
                                             : TOLD_BY_NOTHING;
    if (strategy->basis == TOLD_BY_STEP_WORK)
        is_weak = own_work(strategy->largest) >= SMALLER_STEP * own_work(strategy->baseline);
    if (!is_counted) is_weak &= strategy->is_by_step;
    if (!is_counted) is_strong = !is_weak;
    strategy->scaling = given ? given : is_strong ? SCALING_STRONG : is_weak ? SCALING_WEAK : SCALING_MIXED;
}

static double work_of(const Strategy *strategy, const Point *point) {
    if (strategy->scaling == SCALING_MIXED) return samples_ratio(strategy, point);
    return strategy->scaling == SCALING_WEAK ? size_ratio(strategy, point) : 1;
}

static void relate(const Strategy *strategy, Point *point, double given_samples) {
    const Point *baseline = strategy->baseline;
    point->work = point->speedup = point->efficiency = point->steady_speedup = NAN;
    if (!is_timed(strategy, point)) return;
    point->work = work_of(strategy, point);
    point->speedup = point->work * unit_seconds(strategy, baseline) / unit_seconds(strategy, point);
    point->efficiency = point->speedup / size_ratio(strategy, point);
    point->steady_speedup =
        strategy->is_by_step ? point->speedup : point->work * baseline->steady_epochs.mean / point->steady_epochs.mean;
    if (!isnan(point->samples_per_s) || strategy->is_by_step) return;
    if (isnan(point->epoch_samples)) point->epoch_samples = given_samples * point->work;
    point->samples_per_s =
        point->epoch_samples / (point->steady_epochs.count ? point->steady_epochs.mean : point->epochs.mean);
}

static bool fit(Arena *arena, Strategy *strategy) {
    VEC(Timing) timings = {0};
    for (Point *point = strategy->points; point < points_end(strategy); point++)
        if (point->is_sound)
            TRY(vec_push(arena, &timings,
                         (Timing){(double)point->workers, unit_seconds(strategy, point) / point->work}));
    strategy->has_curve = timings.count >= FEWEST_SIZES;
    if (strategy->has_curve) strategy->curve = fit_curve(timings.items, timings.count);
    return true;
}

bool relate_points(Arena *arena, Points *points, const ScaleOptions *options, Strategies *strategies) {
    for (size_t first = 0, end = 0; first < points->count; first = end) {
        Strategy strategy = {.name = points->items[first].strategy, .points = &points->items[first]};
        while (end < points->count && !strcmp(points->items[end].strategy, strategy.name)) end++;
        strategy.count = end - first;
        choose_unit(&strategy);
        for (Point *point = strategy.points; point < points_end(&strategy); point++) find_shares(&strategy, point);
        tell_scaling(&strategy, options->scaling);
        for (Point *point = strategy.points; point < points_end(&strategy); point++)
            relate(&strategy, point, options->epoch_samples);
        TRY(fit(arena, &strategy) && vec_push(arena, strategies, strategy));
    }
    return true;
}
