// Makes a study's jobs from the worker runs of an MLflow experiment.
#include "read/itwinai/profile_table.h"
#include "read/itwinai/run_tree.h"

#define MILLISECOND_S 1e-3
#define LONGEST_EPOCH_S 1e9

typedef struct {
    int64_t rank;
    const Worker *worker;
    RunData data;
} Loaded;

// The workers under one run. Usually they are one job.
typedef struct {
    Arena arena;
    Study *study;
    VEC(Loaded) members;
} Family;

static int compare_members(const void *left, const void *right) {
    const Loaded *a = left, *b = right;
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->worker, b->worker);
}

static const char *name_of(Arena *arena, const Worker *worker) {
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

static bool add_epochs(Family *family, StudyJob *job, Data *epochs, Intervals *window) {
    Study *study = family->study;
    size_t invalid = clean_data(epochs, LONGEST_EPOCH_S);
    if (invalid) TRY(study_warn(study, "%s: %zu of its epoch times are no time; skipped", job->name, invalid));
    for (size_t i = 0; i < epochs->count; i++) {
        // A job that starts again warms up again.
        bool is_first = i == 0 || epochs->items[i].step < epochs->items[i - 1].step;
        TRY(vec_push(&study->arena, &job->epochs, (Epoch){epochs->items[i].value, NAN, is_first}));
    }
    return !epochs->count || find_training(&family->arena, epochs, window);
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

static bool add_profile(Family *family, StudyJob *job, const Loaded *member, IntMap *seen) {
    if (!member->data.has_profile) return true;
    const char *source = text_format(&family->arena, "%s/%s", job->name, member->worker->run->name);
    ProfileTable table;
    Error cause = {0};
    TRY(source);
    if (parse_profile_table(&family->arena, buffer_str(&member->data.profile), &table, &cause))
        return add_profile_table(family->study, job, &table, source, seen);
    return study_warn(family->study, "%s: its profile table: %s; skipped", source, error_text(&cause));
}

// `members` are in order of rank.
static bool add_job(Family *family, Loaded *members, size_t count, bool is_one_of_many) {
    Study *study = family->study;
    const Worker *first = members->worker;
    StudyJob job = STUDY_JOB(.name = name_of(&study->arena, first), .flags = first->trial ? JOB_IS_TRIAL : 0);
    if (job.name && is_one_of_many) job.name = text_format(&study->arena, "%s/%s", job.name, first->run->name);
    point_of(&members->data, &job.strategy, &job.workers);
    TRY(job.name && (job.strategy = text_copy(&study->arena, str(job.strategy))));
    double batch = parse_real(str(members->data.params[PARAM_BATCH_SIZE]));
    if (batch > 0) job.worker_batch = batch;
    Intervals window = {0};
    IntMap seen = {0};
    for (size_t i = 0; i < count && !job.epochs.count; i++)
        TRY(add_epochs(family, &job, &members[i].data.metrics[METRIC_EPOCH_TIME], &window));
    for (const Loaded *member = members; member < members + count; member++) {
        if (member->worker->run->status > job.status) job.status = member->worker->run->status;
        add_gpu(&job, &member->data, &window);
        TRY(add_profile(family, &job, member, &seen));
    }
    return vec_push(&study->arena, &study->jobs, job);
}

static bool is_same_point(const RunData *a, const RunData *b) {
    return !strcmp(a->params[PARAM_STRATEGY], b->params[PARAM_STRATEGY]) &&
           !strcmp(a->params[PARAM_WORLD_SIZE], b->params[PARAM_WORLD_SIZE]);
}

// Runs that differ in size or strategy, or that repeat a rank, cannot be workers of one job, so each is a job.
static bool add_jobs(Family *family) {
    Loaded *members = family->members.items;
    size_t count = family->members.count;
    vec_sort(&family->members, compare_members);
    bool is_one_job = true;
    for (size_t i = 1; i < count; i++) {
        bool is_repeat = members[i].rank == members[i - 1].rank && members[i].data.metrics[METRIC_EPOCH_TIME].count;
        is_one_job &= !is_repeat && is_same_point(&members[i].data, &members[0].data);
    }
    if (count && is_one_job) return add_job(family, members, count, false);
    for (size_t i = 0; i < count; i++) TRY(add_job(family, &members[i], 1, true));
    return true;
}

static bool add_family(Family *family, const Worker *workers, size_t count) {
    const char *name = name_of(&family->arena, workers), *strategy;
    size_t unplaced = 0;
    TRY(name);
    for (const Worker *worker = workers; worker < workers + count; worker++) {
        Loaded member = {.worker = worker};
        TRY(worker->run->load(&family->arena, worker->run, &member.data));
        for (size_t i = 0; i < member.data.faults.count; i++)
            TRY(study_warn(family->study, "%s: %s", name, member.data.faults.items[i]));
        member.rank = parse_integer(str_trim(str(member.data.params[PARAM_RANK])));
        if (point_of(&member.data, &strategy, &(int64_t){0}))
            TRY(vec_push(&family->arena, &family->members, member));
        else
            unplaced += member.data.metrics[METRIC_EPOCH_TIME].count || member.data.metrics[METRIC_POWER].count;
    }
    if (unplaced)
        TRY(study_warn(family->study, "%s: %zu of its runs lack a usable strategy or global_world_size; skipped", name,
                       unplaced));
    if (!unplaced && !family->members.count)
        return study_warn(family->study, "%s: it has no worker run; skipped", name);
    return add_jobs(family);
}

bool add_tracked_jobs(Study *study, const Workers *workers) {
    const Worker *all = workers->items;
    for (size_t first = 0, end = 0; first < workers->count; first = end) {
        while (end < workers->count && all[end].job == all[first].job && all[end].trial == all[first].trial) end++;
        Family family = {.study = study};
        bool done = add_family(&family, all + first, end - first);
        arena_free(&family.arena);
        TRY(done);
    }
    return true;
}
