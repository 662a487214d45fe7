// Makes a study's jobs from the worker runs of an MLflow experiment.
#include "read/itwinai/profile_table.h"
#include "read/itwinai/run_tree.h"

#define MILLISECOND_S 1e-3
#define LONGEST_EPOCH_S 1e9

typedef struct {
    int64_t rank, workers;
    int64_t start;  // of what it logged; INT64_MAX if nothing
    size_t attempt; // how many runs of its rank came before it
    const WorkerRun *worker;
    RunData data;
} LoadedWorker;

// The workers under one run. Usually they are one job.
typedef struct {
    Arena arena;
    Study *study;
    VEC(LoadedWorker) members;
} WorkerGroup;

static int compare_points(const LoadedWorker *a, const LoadedWorker *b) {
    int order = strcmp(a->data.params[PARAM_STRATEGY], b->data.params[PARAM_STRATEGY]);
    return order ? order : COMPARE(a->workers, b->workers);
}

static int compare_members(const void *left, const void *right) {
    const LoadedWorker *a = left, *b = right;
    int order = compare_points(a, b);
    if (order) return order;
    if (a->attempt != b->attempt) return COMPARE(a->attempt, b->attempt);
    if (a->rank != b->rank) return COMPARE(a->rank, b->rank);
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->worker, b->worker);
}

static int64_t first_time(const RunData *data) {
    int64_t first = INT64_MAX;
    for (const Data *metric = data->metrics; metric < data->metrics + METRIC_COUNT; metric++)
        for (size_t i = 0; i < metric->count; i++) first = min_i64(first, metric->items[i].time);
    return first;
}

static const char *name_of(Arena *arena, const WorkerRun *worker) {
    if (worker->trial) return text_format(arena, "%s/%s", worker->job->name, worker->trial->name);
    return text_copy(arena, str(worker->job->name));
}

// An epoch's time is logged when it ends. The window stays empty if the timestamps do not bear that out.
static bool find_training(Arena *arena, const Data *epochs, Intervals *window) {
    double later = 0;
    for (size_t i = 1; i < epochs->count; i++) later += epochs->items[i].value / MILLISECOND_S;
    Interval ends = {epochs->items[0].time, vec_last(epochs).time};
    int64_t start = ends.start - (int64_t)(epochs->items[0].value / MILLISECOND_S);
    return (double)interval_length(ends) < 0.9 * later || intervals_add(arena, window, (Interval){start, ends.end + 1});
}

static bool add_epochs(WorkerGroup *siblings, StudyJob *job, Data *epochs, Intervals *window) {
    Study *study = siblings->study;
    size_t invalid = clean_data(epochs, LONGEST_EPOCH_S);
    if (invalid)
        TRY(study_warn(study, "%s: %zu of its epoch times are not valid durations; skipped", job->name, invalid));
    for (size_t i = 0; i < epochs->count; i++) {
        // A job that starts again warms up again.
        bool is_first = i == 0 || epochs->items[i].step < epochs->items[i - 1].step;
        TRY(vec_push(&study->arena, &job->epochs, (Epoch){epochs->items[i].value, NAN, is_first}));
    }
    return !epochs->count || find_training(&siblings->arena, epochs, window);
}

static void add_gpu(StudyJob *job, const RunData *data, const Intervals *window) {
    GpuLog log = {data->metrics[METRIC_POWER], data->metrics[METRIC_UTILIZATION]};
    GpuUse within = job->gpus;
    // Hosts' clocks can differ by more than a short job lasts.
    bool is_within = window->count && add_gpu_log(&within, &log, window, MILLISECOND_S);
    if (is_within) job->gpus = within;
    job->gpus.workers += is_within || add_gpu_log(&job->gpus, &log, NULL, MILLISECOND_S);
    if (data->has_host_gpu_metrics && !log.watts.count) job->flags |= JOB_HAS_HOST_GPU_METRICS;
}

static bool add_profile(WorkerGroup *siblings, StudyJob *job, const LoadedWorker *member, IntMap *seen) {
    if (!member->data.has_profile) return true;
    const char *source = text_format(&siblings->arena, "%s/%s", job->name, member->worker->run->name);
    ProfileTable table;
    Error cause = {0};
    TRY(source);
    if (parse_profile_table(&siblings->arena, buffer_str(&member->data.profile), &table, &cause))
        return add_profile_table(siblings->study, job, &table, source, seen);
    return study_warn(siblings->study, "%s: its profile table: %s; skipped", source, error_text(&cause));
}

// `members` are in order of rank.
static bool add_job(WorkerGroup *siblings, LoadedWorker *members, size_t count, const char *suffix) {
    Study *study = siblings->study;
    const WorkerRun *first = members->worker;
    StudyJob job = STUDY_JOB(.name = name_of(&study->arena, first), .flags = first->trial ? JOB_IS_TRIAL : 0);
    if (job.name && suffix) job.name = text_format(&study->arena, "%s/%s", job.name, suffix);
    point_of(&members->data, &job.strategy, &job.workers);
    TRY(job.name && (job.strategy = text_copy(&study->arena, str(job.strategy))));
    double batch = parse_real(str(members->data.params[PARAM_BATCH_SIZE]));
    if (batch > 0) job.worker_batch = batch;
    Intervals window = {0};
    IntMap seen = {0};
    for (size_t i = 0; i < count && !job.epochs.count; i++)
        TRY(add_epochs(siblings, &job, &members[i].data.metrics[METRIC_EPOCH_TIME], &window));
    for (const LoadedWorker *member = members; member < members + count; member++) {
        if (member->worker->run->status > job.status) job.status = member->worker->run->status;
        add_gpu(&job, &member->data, &window);
        TRY(add_profile(siblings, &job, member, &seen));
    }
    return vec_push(&study->arena, &study->jobs, job);
}

// A job that is started again under the same run repeats its ranks. Among runs with no rank, only epochs tell a repeat.
static void number_attempts(LoadedWorker *members, size_t count) {
    size_t repeats = 0;
    for (size_t i = 0; i < count; i++) {
        if (i && (members[i].rank != members[i - 1].rank || compare_points(&members[i], &members[i - 1]))) repeats = 0;
        if (members[i].rank != UNKNOWN || members[i].data.metrics[METRIC_EPOCH_TIME].count)
            members[i].attempt = repeats++;
    }
}

// Runs that differ in size or strategy cannot be workers of one job. Of the others, the k-th of each rank are one.
static bool add_jobs(WorkerGroup *siblings) {
    LoadedWorker *members = siblings->members.items;
    size_t count = siblings->members.count;
    vec_sort(&siblings->members, compare_members);
    number_attempts(members, count);
    vec_sort(&siblings->members, compare_members);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const LoadedWorker *lead = &members[first];
        while (end < count && !compare_points(&members[end], lead) && members[end].attempt == lead->attempt) end++;
        bool is_repeated = lead->attempt || (end < count && members[end].attempt);
        const char *suffix = end - first == count ? NULL : lead->worker->run->name;
        if (is_repeated && lead->rank != UNKNOWN)
            TRY(suffix = text_format(&siblings->arena, "attempt %zu", lead->attempt + 1));
        TRY(add_job(siblings, members + first, end - first, suffix));
    }
    return true;
}

static bool add_family(WorkerGroup *siblings, const WorkerRun *workers, size_t count) {
    const char *name = name_of(&siblings->arena, workers), *strategy;
    size_t unplaced = 0;
    TRY(name);
    for (const WorkerRun *worker = workers; worker < workers + count; worker++) {
        LoadedWorker member = {.worker = worker};
        TRY(worker->run->load(&siblings->arena, worker->run, &member.data));
        for (size_t i = 0; i < member.data.faults.count; i++)
            TRY(study_warn(siblings->study, "%s: %s", name, member.data.faults.items[i]));
        member.rank = parse_integer(str_trim(str(member.data.params[PARAM_RANK])));
        member.start = first_time(&member.data);
        if (point_of(&member.data, &strategy, &member.workers))
            TRY(vec_push(&siblings->arena, &siblings->members, member));
        else
            unplaced += member.data.metrics[METRIC_EPOCH_TIME].count || member.data.metrics[METRIC_POWER].count;
    }
    if (unplaced)
        TRY(study_warn(siblings->study, "%s: %zu of its runs lack a usable strategy or global_world_size; skipped",
                       name, unplaced));
    if (!unplaced && !siblings->members.count)
        return study_warn(siblings->study, "%s: it has no worker run; skipped", name);
    return add_jobs(siblings);
}

bool add_tracked_jobs(Study *study, const WorkerRuns *workers) {
    const WorkerRun *all = workers->items;
    for (size_t first = 0, end = 0; first < workers->count; first = end) {
        while (end < workers->count && all[end].job == all[first].job && all[end].trial == all[first].trial) end++;
        WorkerGroup siblings = {.study = study};
        bool done = add_family(&siblings, all + first, end - first);
        arena_free(&siblings.arena);
        TRY(done);
    }
    return true;
}
