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
    {is_by_step, 0, "Speed-up is from the time of a steady step", "too few of the jobs ran a whole epoch"},
    {has_only_warmup, 0, "No time without warm-up",
     "only the first epoch was recorded, and it is slower than later ones. Record at least two epochs"},
    {is_paced, 0, "Steady speed-up is from the time of a steady step",
     "too few of the jobs ran a whole epoch after warm-up. Step times leave out one-off work, such as a single "
     "validation"},
    {NULL, JOB_HAS_PROFILED_EPOCH, "An epoch with profiled steps is left out of the steady times",
     "the mean epoch time, speed-up and efficiency still include the profiler's overhead"},
    {advises_by_steady, 0, "The verdict, forecast and recommended size use times after warm-up",
     "the tables' epoch time, speed-up, efficiency and lost efficiency cover all epochs, warm-up included"},
    {NULL, JOB_HAS_INFERRED_EPOCH, "An epoch is taken to be whole",
     "its end was not recorded, but another job processed the same number of samples in a different number of steps"},
    {NULL, JOB_HAS_PARTIAL_EPOCH, "An epoch is left out", "it was cut short, or may have been"},
    {is_unfinished, 0, "A job did not finish normally",
     "it failed, was killed or is still running. The epochs that it completed are used"},
    {has_repeats, 0, "Repeats are pooled", "each epoch counts once, and energy is for one epoch of one job"},
    {NULL, JOB_IS_TRIAL, "Ray Tune trials are pooled",
     "workers and energy are those of one trial, and hyperparameters can change the time"},
    {has_unlike_jobs, 0, "Jobs that are averaged together differ",
     "their times or batch sizes differ by over 20%; choose among them with --run-names"},
    {NULL, JOB_IS_PROFILED, "Times include a profiler's overhead", "only profiled steps were recorded"},
    {is_assumed_strong, 0, "Strong scaling is assumed",
     "samples were not counted; if the data grows with the workers, say so with --scaling"},
    {is_told_by_steps, 0, "The kind of scaling is inferred",
     "samples were not counted, so it is strong if a worker's compute time per step falls as workers are added. Set it "
     "with --scaling"},
    {is_told_of_steps, 0, "--scaling is applied to steps, not epochs",
     "strong means that the global batch stays the same, and weak that each worker's batch does"},
    {overrules_scaling, 0, "--scaling is ignored", "it contradicts the recorded sample counts"},
    {overrules_samples, 0, "--epoch-samples is ignored", "it contradicts the recorded sample counts"},
    {has_growing_work, 0, "Speed-up is the gain in throughput",
     "the amount of work changes with the number of workers"},
    {lacks_throughput, 0, "No throughput", "samples were not counted; give their number with --epoch-samples"},
    {lacks_step_throughput, 0, "No throughput", "samples per step were not counted, and no whole epoch was recorded"},
    {lacks_power, 0, "No GPU energy", "no GPU's power was sampled during training"},
    {lacks_utilization, 0, "No GPU utilisation", "no GPU was sampled or traced during training"},
    {has_only_host_metrics, 0, "No GPU energy or utilisation",
     "MLflow's system metrics cover all the GPUs of a machine, whoever uses them; itwinai's measure_gpu_data samples "
     "the job's own"},
    {is_partly_sampled, 0, "Energy is scaled up to all workers",
     "only some were sampled; in itwinai, log_on_workers=-1 samples all"},
    {NULL, JOB_HAS_NO_SAMPLE_TIMES, "GPU readings are assumed to be evenly spaced", "the CSV files hold no times"},
    {NULL, JOB_HAS_OTHER_BUSY_GPUS, "Some busy GPUs are left out of the energy",
     "a host had more busy GPUs than ranks, so only one GPU per rank is counted"},
    {lacks_split, 0, "No computation fraction",
     "there is no detailed timeline, and no whole profile table with GPU time"},
    {is_estimated, 0, "Computation fractions are estimated",
     "itwinai's profile tables have no timeline, so overlap is not seen"},
    {lacks_losses, 0, "Lost efficiency is not split by cause", "that needs `stepscope record` or traces"},
    {lacks_curve, 0, "No forecast", "it needs jobs with at least three different numbers of workers"},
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
        TRY(add_note(
            result,
            "Speed-ups cannot be compared between strategies: their smallest jobs have different numbers of workers."));
    return !isnan(result->options.price) ||
           add_note(result, "No cost: give the price of one worker with --price-per-hour.");
}
