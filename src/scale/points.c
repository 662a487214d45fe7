#include "scale/points.h"

Statistics epoch_statistics(const StudyJob *jobs, size_t count, bool is_steady) {
    Statistics statistics = {.least = NAN, .most = NAN};
    double squares = 0;
    for (const StudyJob *job = jobs; job < jobs + count; job++) {
        for (size_t i = 0; i < job->epochs.count; i++) {
            if (is_steady && (job->epochs.items[i].is_warmup || job->epochs.items[i].is_profiled)) continue;
            double seconds = job->epochs.items[i].seconds, gap = seconds - statistics.mean;
            statistics.mean += gap / (double)++statistics.count;
            squares += gap * (seconds - statistics.mean);
            statistics.least = fmin(statistics.least, seconds);
            statistics.most = fmax(statistics.most, seconds);
        }
    }
    if (statistics.count == 0) statistics.mean = NAN;
    statistics.deviation = statistics.count > 1 ? sqrt(squares / (double)(statistics.count - 1)) : NAN;
    return statistics;
}

typedef struct {
    double sum, weight;
} Mean;

static void add_known(Mean *mean, double value, double weight) {
    if (isnan(value)) return;
    mean->sum += value * weight;
    mean->weight += weight;
}

static double value_of(Mean mean) { return mean.weight > 0 ? mean.sum / mean.weight : NAN; }

static void pool_work(ScalingPoint *point) {
    Mean epoch_samples = {0}, paced_epoch = {0}, step_seconds = {0}, step_samples = {0}, batch = {0};
    for (const StudyJob *job = point->jobs; job < point->jobs + point->job_count; job++) {
        for (size_t i = 0; i < job->epochs.count; i++) {
            const Epoch *epoch = &job->epochs.items[i];
            add_known(&epoch_samples, epoch->samples, 1);
            if (epoch->steps) add_known(&paced_epoch, (double)epoch->steps * job->step_seconds, 1);
        }
        add_known(&step_seconds, job->step_seconds, 1);
        add_known(&step_samples, job->step_samples, 1);
        add_known(&batch, job->worker_batch, 1);
    }
    point->epochs = epoch_statistics(point->jobs, point->job_count, false);
    point->steady_epochs = epoch_statistics(point->jobs, point->job_count, true);
    point->epoch_samples = value_of(epoch_samples);
    point->paced_epoch = value_of(paced_epoch);
    point->step_seconds = value_of(step_seconds);
    point->step_samples = value_of(step_samples);
    point->global_batch = value_of(batch) * (double)point->workers;
    point->samples_per_s = point->step_samples / point->step_seconds;
}

// Workers that were not sampled are taken to draw what the others did.
static void pool_gpus(ScalingPoint *point) {
    Mean watts = {0}, utilization = {0};
    for (const StudyJob *job = point->jobs; job < point->jobs + point->job_count; job++) {
        const GpuUse *gpus = &job->gpus;
        utilization.sum += gpus->utilization_sum;
        utilization.weight += gpus->utilization_count;
        if (gpus->workers == 0) continue;
        Statistics epochs = epoch_statistics(job, 1, false);
        // A job with no whole epoch counts only where no other has one.
        double weight = epochs.mean > 0 ? epochs.mean * (double)epochs.count : 1e-12;
        add_known(&watts, gpus->watts / (double)gpus->workers * (double)job->workers, weight);
        point->joules += gpus->joules;
        point->sampled_workers += min_i64(gpus->workers, job->workers);
    }
    point->watts = value_of(watts);
    point->utilization = value_of(utilization);
    point->coverage = (double)point->sampled_workers / ((double)point->workers * (double)point->job_count);
    if (point->sampled_workers == 0) point->joules = point->coverage = NAN;
}

static ScalingPoint pool(const StudyJob *jobs, size_t count) {
    ScalingPoint point = {.strategy = jobs->strategy, .workers = jobs->workers, .jobs = jobs, .job_count = count};
    TimeSplit estimate = {0};
    for (const StudyJob *job = jobs; job < jobs + count; job++) {
        point.flags |= job->flags;
        point.trial_count += (job->flags & JOB_IS_TRIAL) != 0;
        add_split(&point.split, job->measured);
        add_split(&estimate, job->profiled);
    }
    point.is_estimate = point.split.total == 0;
    if (point.is_estimate) point.split = estimate;
    pool_work(&point);
    pool_gpus(&point);
    return point;
}

static int compare_places(const StudyJob *a, const StudyJob *b) {
    int order = strcmp(a->strategy, b->strategy);
    return order ? order : COMPARE(a->workers, b->workers);
}

static int compare_jobs(const void *left, const void *right) {
    const StudyJob *a = left, *b = right;
    int order = compare_places(a, b);
    return order ? order : strcmp(a->name, b->name);
}

bool pool_jobs(Arena *arena, Study *study, ScalingPoints *points) {
    vec_sort(&study->jobs, compare_jobs);
    const StudyJob *jobs = study->jobs.items;
    for (size_t first = 0, end = 0; first < study->jobs.count; first = end) {
        while (end < study->jobs.count && compare_places(&jobs[end], &jobs[first]) == 0) end++;
        TRY(vec_push(arena, points, pool(jobs + first, end - first)));
    }
    return true;
}
