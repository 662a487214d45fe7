// A host's samples cover every GPU that the job could see. Its own are taken to be the busiest, one for each rank.
#include "scale/recorded_job.h"

#define NANOSECOND_S 1e-9
// A GPU whose mean utilisation is above this is doing somebody's work.
#define BUSY 0.1

typedef struct {
    const char *host;
    GpuLog log;
    bool is_adrift;
    GpuUse use;
    bool has_power;
} HostGpu;

typedef struct {
    Arena arena;
    Interner keys;
    VEC(HostGpu) gpus;
} HostGpus;

static const char *host_of(const Member *member) { return member->host ? member->host : ""; }

static bool add_series(HostGpus *gpus, const Member *member, uint32_t row) {
    const Capture *capture = member->capture;
    const Series *series = &capture->series.items[row];
    Str metric = capture_text(capture, series->metric), device = capture_text(capture, series->device);
    if (!str_is_any(metric, "gpu_power gpu_utilization")) return true;
    const char *key = text_format(&gpus->arena, "%s\n%.*s", host_of(member), STR_ARGS(device));
    uint32_t id;
    TRY(key && intern(&gpus->arena, &gpus->keys, str(key), &id) && vec_cover(&gpus->arena, &gpus->gpus, id));
    HostGpu *gpu = &gpus->gpus.items[id];
    gpu->host = host_of(member);
    gpu->is_adrift |= member->is_adrift;
    Data *data = str_is(metric, "gpu_power") ? &gpu->log.watts : &gpu->log.percent;
    for (size_t i = 0; i < capture->readings.count; i++) {
        const Reading *reading = &capture->readings.items[i];
        int64_t time = add_capped(reading->time, member->shift);
        if (reading->series == row && llabs(time) < LATEST_TICK)
            TRY(vec_push(&gpus->arena, data, (Datum){.time = time, .value = reading->value}));
    }
    return true;
}

static bool gather(HostGpus *gpus, Run *run, const Selection *selection, Error *error) {
    for (Member *member = run->members.items; member < run->members.items + run->members.count; member++) {
        if (member->rank != UNKNOWN || !member_is_asked(run, member, selection, true)) continue;
        TRY(member_acquire(run, member, error));
        bool done = true;
        for (uint32_t row = 0; row < member->capture->series.count && done; row++) done = add_series(gpus, member, row);
        member_release(member);
        TRY(done);
    }
    return true;
}

static double utilization_of(const HostGpu *gpu) {
    return gpu->use.utilization_count > 0 ? gpu->use.utilization_sum / gpu->use.utilization_count : 0;
}

static int compare_gpus(const void *left, const void *right) {
    const HostGpu *a = left, *b = right;
    int order = strcmp(a->host, b->host);
    if (!order) order = COMPARE(utilization_of(b), utilization_of(a));
    return order ? order : COMPARE(b->use.watts, a->use.watts);
}

// A log that names no host of a rank is taken to be of the job's only host.
static int64_t ranks_on(const Run *run, const char *host, size_t gpu_count) {
    int64_t ranks = 0, last = UNKNOWN;
    for (const Member *member = run->members.items; member < run->members.items + run->members.count; member++) {
        if (member->rank == UNKNOWN || member->rank == last || strcmp(host_of(member), host) != 0) continue;
        last = member->rank;
        ranks++;
    }
    return ranks ? ranks : (int64_t)min_size(gpu_count, run->rank_count);
}

static void add_host(StudyJob *job, const HostGpu *gpus, size_t count, int64_t ranks) {
    size_t own = min_size(count, (size_t)ranks), with_power = 0;
    for (size_t i = 0; i < own; i++) {
        job->gpus.watts += gpus[i].use.watts;
        job->gpus.joules += gpus[i].use.joules;
        job->gpus.utilization_sum += gpus[i].use.utilization_sum;
        job->gpus.utilization_count += gpus[i].use.utilization_count;
        with_power += gpus[i].has_power;
    }
    if (own) job->gpus.workers = min_i64(job->gpus.workers + ranks * (int64_t)with_power / (int64_t)own, job->workers);
    if (own < count && utilization_of(&gpus[own]) > BUSY) job->flags |= JOB_HAS_OTHER_BUSY_GPUS;
}

bool measure_gpus(Run *run, const Selection *selection, const Intervals *training, StudyJob *job, Error *error) {
    HostGpus gpus = {0};
    bool done = gather(&gpus, run, selection, error);
    HostGpu *all = gpus.gpus.items;
    size_t count = done ? gpus.gpus.count : 0;
    for (size_t i = 0; i < count; i++)
        all[i].has_power = !all[i].is_adrift && add_gpu_log(&all[i].use, &all[i].log, training, NANOSECOND_S);
    if (done) vec_sort(&gpus.gpus, compare_gpus);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && !strcmp(all[end].host, all[first].host)) end++;
        add_host(job, all + first, end - first, ranks_on(run, all[first].host, end - first));
    }
    arena_free(&gpus.arena);
    return done;
}
