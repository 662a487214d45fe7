// Why a figure is missing, and what one rests on. Each note names the points that it is about.
#include "scale/scalability.h"

#include <inttypes.h>

enum { MOST_NAMED = 6 };

// Repeats whose times differ by more than this ratio are hardly one configuration.
#define LIKE_JOBS 1.2

static bool has_no_epochs(const Strategy *strategy, const ScalingPoint *point) {
    return (void)strategy, !point->epochs.count;
}

static bool is_by_step(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->is_by_step;
}

static bool has_only_warmup(const Strategy *strategy, const ScalingPoint *point) {
    return point->epochs.count && isnan(steady_seconds(strategy, point));
}

static bool is_paced(const Strategy *strategy, const ScalingPoint *point) { return (void)point, strategy->is_paced; }

static bool advises_by_steady(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->advises_by_steady && strategy->scaling;
}

static bool overrules_scaling(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->overrules_scaling;
}

static bool overrules_samples(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->overrules_samples;
}

static bool is_unfinished(const Strategy *strategy, const ScalingPoint *point) {
    (void)strategy;
    for (size_t i = 0; i < point->job_count; i++)
        if (point->jobs[i].status > STATUS_FINISHED) return true;
    return false;
}

static bool has_repeats(const Strategy *strategy, const ScalingPoint *point) {
    return (void)strategy, point->job_count > 1 && point->job_count > point->trial_count;
}

static bool has_unlike_jobs(const Strategy *strategy, const ScalingPoint *point) {
    double fastest = NAN, slowest = NAN, smallest = NAN, largest = NAN;
    for (const StudyJob *job = point->jobs; job < point->jobs + point->job_count; job++) {
        double time = strategy->is_by_step ? job->step_seconds : epoch_statistics(job, 1, true).mean;
        fastest = fmin(fastest, time);
        slowest = fmax(slowest, time);
        smallest = fmin(smallest, job->worker_batch);
        largest = fmax(largest, job->worker_batch);
    }
    return slowest > LIKE_JOBS * fastest || largest > LIKE_JOBS * smallest;
}

static bool is_assumed_strong(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->scaling && strategy->basis == TOLD_BY_NOTHING;
}

static bool is_told_by_steps(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->scaling && strategy->basis == TOLD_BY_STEP_WORK;
}

static bool is_told_of_steps(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->scaling && strategy->basis == TOLD_BY_USER && strategy->is_by_step;
}

static bool has_growing_work(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, strategy->scaling >= SCALING_WEAK;
}

static bool lacks_throughput(const Strategy *strategy, const ScalingPoint *point) {
    return isnan(point->samples_per_s) && !strategy->is_by_step && point->epochs.count;
}

// Here the samples of an epoch would not help.
static bool lacks_step_throughput(const Strategy *strategy, const ScalingPoint *point) {
    return isnan(point->samples_per_s) && !lacks_throughput(strategy, point);
}

static bool has_only_host_metrics(const Strategy *strategy, const ScalingPoint *point) {
    return (void)strategy, isnan(point->watts) && (point->flags & JOB_HAS_HOST_GPU_METRICS);
}

static bool lacks_power(const Strategy *strategy, const ScalingPoint *point) {
    return isnan(point->watts) && !has_only_host_metrics(strategy, point);
}

static bool lacks_utilization(const Strategy *strategy, const ScalingPoint *point) {
    return isnan(point->utilization) && !has_only_host_metrics(strategy, point);
}

static bool is_partly_sampled(const Strategy *strategy, const ScalingPoint *point) {
    return (void)strategy, point->coverage < 1;
}

static bool lacks_split(const Strategy *strategy, const ScalingPoint *point) {
    return (void)strategy, point->split.total == 0;
}

static bool is_estimated(const Strategy *strategy, const ScalingPoint *point) {
    return (void)strategy, point->split.total > 0 && point->is_estimate;
}

static bool lacks_losses(const Strategy *strategy, const ScalingPoint *point) {
    return strategy->scaling && !isnan(point->speedup) && isnan(efficiency_lost(strategy, point, CAUSE_COMPUTE));
}

static bool lacks_curve(const Strategy *strategy, const ScalingPoint *point) {
    return (void)point, !strategy->has_curve;
}

// A note applies to the points for which the test holds, or else that have the flag. The subject comes between.
static const struct {
    bool (*applies)(const Strategy *strategy, const ScalingPoint *point);
    unsigned flag;
    const char *before, *after;
} notes[] = {
    {has_no_epochs, 0, "No figures per epoch", "no whole epoch was recorded"},
    {is_by_step, 0, "Speed-up is from the time of a steady step", "more sizes have that than whole epochs"},
    {has_only_warmup, 0, "No time without warm-up",
     "only a first epoch was recorded, which is slower; advice goes by it only if no size has more"},
    {is_paced, 0, "Steady speed-up is from the time of a steady step",
     "more sizes have that than a steady epoch; it lacks what happened only once, such as a single validation"},
    {NULL, JOB_HAS_PROFILED_EPOCH, "An epoch with profiled steps is not steady",
     "the profiler's overhead is in the mean of all epochs, and in the speed-up and efficiency from that"},
    {advises_by_steady, 0, "The verdict, forecast and recommended size go by steady times",
     "epoch time, speed-up, efficiency and its losses are those of all epochs, warm-up included"},
    {NULL, JOB_HAS_INFERRED_EPOCH, "An epoch is taken to be whole",
     "its end was not seen, but another job went over as many samples in a different number of steps"},
    {NULL, JOB_HAS_PARTIAL_EPOCH, "An epoch is left out", "it was cut short, or may have been"},
    {is_unfinished, 0, "A job has not finished well",
     "it failed, was killed or is still running, and its whole epochs count"},
    {has_repeats, 0, "Repeats are pooled", "each epoch counts once, and energy is for one epoch of one job"},
    {NULL, JOB_IS_TRIAL, "Ray Tune trials are pooled",
     "workers and energy are those of one trial, and hyperparameters can change the time"},
    {has_unlike_jobs, 0, "The pooled jobs are unlike",
     "their times or batch sizes differ by over 20%; choose among them with --run-names"},
    {NULL, JOB_IS_PROFILED, "Times include a profiler's overhead", "only profiled steps were recorded"},
    {is_assumed_strong, 0, "Strong scaling is assumed",
     "samples were not counted; if the data grows with the workers, say so with --scaling"},
    {is_told_by_steps, 0, "The kind of scaling is inferred",
     "samples were not counted, so it goes by whether a worker's own time in a step falls; --scaling sets it"},
    {is_told_of_steps, 0, "--scaling is taken to be about a step",
     "strong means that the global batch stays the same, and weak that each worker's does"},
    {overrules_scaling, 0, "--scaling is not followed", "the samples that were counted say otherwise"},
    {overrules_samples, 0, "--epoch-samples is not followed", "the samples that were counted say otherwise"},
    {has_growing_work, 0, "Speed-up is the gain in throughput", "the work is not the same at each size"},
    {lacks_throughput, 0, "No throughput", "samples were not counted; --epoch-samples gives their number"},
    {lacks_step_throughput, 0, "No throughput", "a step's samples were not counted, and whole epochs are lacking"},
    {lacks_power, 0, "No GPU energy", "no GPU's power was sampled during training"},
    {lacks_utilization, 0, "No GPU utilisation", "no GPU was sampled or traced during training"},
    {has_only_host_metrics, 0, "No GPU energy or utilisation",
     "MLflow's system metrics cover all the GPUs of a machine, whoever uses them; itwinai's measure_gpu_data samples "
     "the job's own"},
    {is_partly_sampled, 0, "Energy is scaled up to all workers",
     "only some were sampled; in itwinai, log_on_workers=-1 samples all"},
    {NULL, JOB_HAS_NO_SAMPLE_TIMES, "Samples are taken as evenly spaced", "the CSV files hold no times"},
    {NULL, JOB_HAS_OTHER_BUSY_GPUS, "Busy GPUs are left out of the energy",
     "a host had more of them than ranks, and one counts for each rank"},
    {lacks_split, 0, "No computation fraction",
     "there is no detailed timeline, and no whole profile table with GPU time"},
    {is_estimated, 0, "Computation fractions are estimated",
     "itwinai's profile tables have no timeline, so overlap is not seen"},
    {lacks_losses, 0, "Lost efficiency is not split by cause", "that needs `stepscope record` or traces"},
    {lacks_curve, 0, "No forecast", "a curve needs three timed sizes"},
};

static bool applies(size_t note, const Strategy *strategy, const ScalingPoint *point) {
    return notes[note].applies ? notes[note].applies(strategy, point) : (point->flags & notes[note].flag) != 0;
}

typedef struct {
    Buffer names;
    size_t named, points;
} NoteTargets;

static bool name_target(Arena *arena, NoteTargets *targets, const char *strategy, int64_t workers) {
    if (targets->named++ >= MOST_NAMED) return true;
    TRY(buffer_format(arena, &targets->names, "%s%s", targets->named > 1 ? ", " : " for ", strategy));
    return !workers || buffer_format(arena, &targets->names, " on %" PRId64, workers);
}

// A strategy's name stands for all its points.
static bool add_targets(Arena *arena, size_t note, const Strategy *strategy, NoteTargets *targets) {
    size_t count = 0;
    for (const ScalingPoint *point = strategy->points; point < points_end(strategy); point++)
        count += applies(note, strategy, point);
    targets->points += count;
    if (count == strategy->count) return name_target(arena, targets, strategy->name, 0);
    for (const ScalingPoint *point = strategy->points; point < points_end(strategy); point++)
        if (applies(note, strategy, point)) TRY(name_target(arena, targets, strategy->name, point->workers));
    return true;
}

static bool add_note(Scalability *result, const char *note) {
    return note && vec_push(&result->arena, &result->notes, note);
}

static bool have_one_baseline(const Strategies *strategies) {
    int64_t workers = 0;
    for (const Strategy *strategy = strategies->items; strategy < strategies->items + strategies->count; strategy++) {
        if (!strategy->baseline) continue;
        TRY(!workers || workers == strategy->baseline->workers);
        workers = strategy->baseline->workers;
    }
    return true;
}

bool add_notes(Scalability *result) {
    Arena *arena = &result->arena;
    for (size_t note = 0; note < COUNT_OF(notes); note++) {
        NoteTargets targets = {0};
        for (size_t i = 0; i < result->strategies.count; i++)
            TRY(add_targets(arena, note, &result->strategies.items[i], &targets));
        if (targets.points == 0) continue;
        if (targets.named > MOST_NAMED)
            TRY(buffer_format(arena, &targets.names, " and %zu more", targets.named - MOST_NAMED));
        const char *names = targets.points == result->points.count ? "" : targets.names.items;
        TRY(add_note(result, text_format(arena, "%s%s: %s.", notes[note].before, names, notes[note].after)));
    }
    if (!have_one_baseline(&result->strategies))
        TRY(add_note(result, "Speed-ups cannot be compared between strategies: their smallest sizes differ."));
    return !isnan(result->options.price) || add_note(result, "No cost: --price-per-hour gives the price of a worker.");
}
