#include "compat/smdebug/trial.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/threads.h"
#include "engine/discover/paths.h"
#include "engine/discover/remote.h"
#include "read/trial/reader.h"

#include <unistd.h>

enum { STEPS_IN_SHARD = 256, MOST_READERS = 16 };
// A process that is killed ends with no change to its log.
#define STATUS_PERIOD (5 * SECOND)

typedef struct {
    Shard *shard;
    TrialWorker worker; // with only the steps to add
    const Part *log;
    Error error;
} ShardTask;

typedef struct {
    Trial *trial;
    Arena *arena;
    TextVec *warnings;
    Error *error;
    VEC(ShardTask) tasks;
} Refresh;

size_t trial_reader_count(void) { return min_size(allowed_cpu_count(), MOST_READERS); }

static bool take_run(Trial *trial, const FoundRun *run) {
    if (is_run_folder(&run->parts.items[0]))
        return (trial->run_folder = text_copy(&trial->arena, str(run->path))) != NULL;
    for (size_t i = 0; i < run->parts.count; i++)
        if (run->parts.items[i].tensors)
            return (trial->folder = text_copy(&trial->arena, str(run->parts.items[i].tensors->trial->folder))) != NULL;
    return true;
}

static bool may_have_tensors(const FoundRun *run) {
    for (size_t i = 0; i < run->parts.count; i++)
        if (run->parts.items[i].tensors || is_run_folder(&run->parts.items[i])) return true;
    return false;
}

static bool search(Refresh *refresh, const char *path) {
    Trial *trial = refresh->trial;
    Found found;
    trial->awaited = (Error){0};
    const char *marker = path_join(refresh->arena, path, "training_job_end.ts");
    TRY(marker);
    bool had_ended = access(marker, F_OK) == 0;
    if (!find_runs(refresh->arena, &(TextVec){&path, 1, 0}, NULL, &found, &trial->awaited)) found.runs.count = 0;
    const FoundRun *only = NULL;
    for (size_t i = 0; i < found.runs.count; i++) {
        if (!may_have_tensors(&found.runs.items[i])) continue;
        if (only) return fail(refresh->error, "%s: it holds several trials or runs, such as %s", path, only->path);
        only = &found.runs.items[i];
    }
    if (only) return take_run(trial, only);
    if (found.runs.count) error_set(&trial->awaited, "%s: it holds a profile, but no tensors", path);
    trial->has_ended = had_ended;
    return true;
}

static WorkerFiles *writer_named(Trial *trial, const char *name) {
    for (size_t i = 0; i < trial->workers.count; i++)
        if (!strcmp(trial->workers.items[i].name, name)) return &trial->workers.items[i];
    WorkerFiles writer = {.name = text_copy(&trial->arena, str(name))};
    trial->version++;
    return writer.name && vec_push(&trial->arena, &trial->workers, writer) ? &vec_last(&trial->workers) : NULL;
}

static Shard *add_shard(Trial *trial, const char *worker) {
    Shard *shard = arena_new(&trial->arena, Shard, 1);
    if (!shard || !worker || !vec_push(&trial->arena, &trial->shards, shard)) return NULL;
    shard->worker = worker;
    return shard;
}

static bool read_log(const Part *part, Capture *capture, Error *error) {
    Part alone = *part;
    alone.companions = (TextVec){0};
    return read_part(&alone, &(ReadOptions){.threads = 1, .skips_tensors = true}, capture, error) ||
           fail_within(error, part->path);
}

static bool do_task(void *context, size_t index) {
    ShardTask *task = (ShardTask *)context + index;
    Shard *shard = task->shard;
    if (!task->log) return add_trial_worker(&shard->builder, &task->worker, TRIAL_INDEX);
    Capture fresh;
    if (!read_log(task->log, &fresh, &task->error)) return true;
    capture_free(&shard->capture);
    shard->capture = fresh;
    shard->name_ids.count = shard->warnings_told = 0;
    return true;
}

static bool warn(Refresh *refresh, const char *text) {
    return text && vec_push(refresh->arena, refresh->warnings, text);
}

static bool take_shard(Refresh *refresh, Shard *shard) {
    Trial *trial = refresh->trial;
    const Capture *capture = &shard->capture;
    for (size_t row = shard->name_ids.count; row < capture->tensors.count; row++) {
        uint32_t id;
        TRY(intern(&trial->arena, &trial->names, capture_text(capture, capture->tensors.items[row].name), &id) &&
            vec_push(&trial->arena, &shard->name_ids, id));
    }
    for (; shard->warnings_told < capture->warnings.count; shard->warnings_told++)
        TRY(warn(refresh, text_format(refresh->arena, "%s %s", shard->log_path ? shard->log_path : trial->folder,
                                      capture_text(capture, capture->warnings.items[shard->warnings_told]).data)));
    return capture->tensor_saves.count == 0 || writer_named(trial, shard->worker);
}

static bool do_tasks(Refresh *refresh) {
    ShardTask *tasks = refresh->tasks.items;
    size_t count = refresh->tasks.count;
    if (count == 0) return true;
    refresh->tasks.count = refresh->trial->pages.count = 0;
    refresh->trial->version++;
    TRY(parallel_for(trial_reader_count(), count, do_task, tasks));
    for (size_t i = 0; i < count; i++) {
        if (tasks[i].error.message[0])
            TRY(warn(refresh, text_format(refresh->arena, "%s; skipped", tasks[i].error.message)));
        TRY(take_shard(refresh, tasks[i].shard));
    }
    return true;
}

static bool is_running(const Shard *shard) { return shard->log_path && shard->capture.facts.status == STATUS_RUNNING; }

static bool plan_log(Refresh *refresh, const Part *part) {
    Trial *trial = refresh->trial;
    Shard *shard = NULL;
    for (size_t i = 0; i < trial->shards.count && !shard; i++)
        if (str_is(str(trial->shards.items[i]->log_path), part->path)) shard = trial->shards.items[i];
    if (!shard)
        TRY((shard = add_shard(trial, "")) && (shard->log_path = text_copy(&trial->arena, str(part->path))));
    else if (shard->log_size == part->size && !(is_running(shard) && monotonic_ns() - shard->read_at > STATUS_PERIOD))
        return true;
    // A process may learn its rank after it has begun its log.
    const char *worker = text_format(refresh->arena, "worker_%d", (int)min_i64(max_i64(part->rank, 0), INT32_MAX));
    TRY(worker && (!strcmp(worker, shard->worker) || (shard->worker = text_copy(&trial->arena, str(worker)))));
    shard->log_size = part->size;
    shard->read_at = monotonic_ns();
    return vec_push(refresh->arena, &refresh->tasks, (ShardTask){shard, .log = part});
}

// A host's log is open for as long as its `record` lives. Before anything is saved, one that cannot be read may be new.
static bool has_running_host(const Trial *trial, const Source *source) {
    bool is_alive = false;
    for (const Part *part = source->parts.items; part <= &vec_last(&source->parts) && !is_alive; part++) {
        Capture capture;
        if (!part->is_system) continue;
        bool is_read = read_log(part, &capture, &(Error){0});
        is_alive = is_read ? capture.facts.status == STATUS_RUNNING : trial->workers.count == 0;
        if (is_read) capture_free(&capture);
    }
    return is_alive;
}

// A log's last step may be there in part. The ranks that save do so from the same step on, and it is all of them or
// the first alone; another that begins later only shows a loss that is not finite.
static void advance_by_logs(Trial *trial) {
    int64_t first = INT64_MAX, until = INT64_MAX;
    size_t savers = 0, silent = 0;
    for (Shard **shard = trial->shards.items; shard < trial->shards.items + trial->shards.count; shard++)
        if (is_running(*shard) && (*shard)->capture.tensor_saves.count)
            first = min_i64(first, (*shard)->capture.tensor_saves.items[0].step);
    bool all_save = trial->expected_workers > 1;
    for (Shard **shard = trial->shards.items; shard < trial->shards.items + trial->shards.count; shard++) {
        const Capture *capture = &(*shard)->capture;
        if (!is_running(*shard)) continue;
        silent += capture->tensor_saves.count == 0;
        if (capture->tensor_saves.count == 0 || capture->tensor_saves.items[0].step != first) continue;
        savers++;
        all_save |= capture->facts.rank > 0;
        until = min_i64(until, vec_last(&capture->tensor_saves).step);
    }
    if (savers && !(all_save && silent)) trial->complete_until = max_i64(trial->complete_until, until);
}

// Until a rank has stepped, some other process, such as its launcher, stands for the job.
static void drop_stand_ins(Trial *trial, const Source *source) {
    for (size_t i = 0; i < trial->shards.count; i++) {
        Shard *shard = trial->shards.items[i];
        bool is_listed = !shard->log_path || shard->log_size == UINT64_MAX;
        for (size_t j = 0; j < source->parts.count && !is_listed; j++)
            is_listed = !strcmp(source->parts.items[j].path, shard->log_path);
        if (is_listed) continue;
        capture_free(&shard->capture);
        shard->capture = (Capture){0};
        shard->log_size = UINT64_MAX;
        trial->pages.count = 0;
        trial->version++;
    }
}

static bool read_logs(Refresh *refresh) {
    Trial *trial = refresh->trial;
    Source source;
    if (!sniff_path(refresh->arena, trial->run_folder, false, &source, refresh->error))
        return fail_within(refresh->error, trial->run_folder);
    if (source.parts.count == 0) return fail(refresh->error, "%s: the run is gone", trial->run_folder);
    drop_stand_ins(trial, &source);
    for (const Part *part = source.parts.items; part <= &vec_last(&source.parts); part++)
        if (!part->is_system && is_run_folder(part)) TRY(plan_log(refresh, part));
    TRY(do_tasks(refresh));
    bool has_running_rank = false;
    for (size_t i = 0; i < trial->shards.count; i++) has_running_rank |= is_running(trial->shards.items[i]);
    trial->has_ended = !has_running_rank && !has_running_host(trial, &source);
    return trial->folder || (trial->folder = path_join(&trial->arena, trial->run_folder, RAW_TENSORS_FOLDER));
}

static bool is_wanted(const Trial *trial, int64_t step) {
    return step >= trial->wanted.start && step < trial->wanted.end;
}

static bool begin_task(Refresh *refresh, WorkerFiles *writer, const TrialWorker *worker, bool may_extend) {
    if (!may_extend || !writer->newest || writer->newest->capture.tensor_saves.count >= STEPS_IN_SHARD)
        TRY((writer->newest = add_shard(refresh->trial, writer->name)) &&
            builder_init(&writer->newest->builder, &writer->newest->capture));
    return vec_push(refresh->arena, &refresh->tasks,
                    (ShardTask){writer->newest, {.trial = worker->trial, .name = worker->name}});
}

static bool plan_index(Refresh *refresh, const TrialWorker *worker) {
    Trial *trial = refresh->trial;
    WorkerFiles *writer = writer_named(trial, worker->name);
    TRY(writer);
    size_t planned = 0;
    for (size_t i = 0; i < worker->steps.count; i++) {
        ListedStep step = worker->steps.items[i];
        if (step.is_complete && !trial->run_folder)
            trial->complete_until = max_i64(trial->complete_until, step.step + 1);
        if (!is_wanted(trial, step.step) || int_map_get(&writer->read_steps, step.step) != NO_ROW) continue;
        if (planned % STEPS_IN_SHARD == 0) TRY(begin_task(refresh, writer, worker, planned == 0));
        planned++;
        TRY(int_map_put(&trial->arena, &writer->read_steps, step.step, 0) &&
            vec_push(refresh->arena, &vec_last(&refresh->tasks).worker.steps, step));
    }
    return true;
}

static bool read_index(Refresh *refresh, const TrialListing *listing) {
    Trial *trial = refresh->trial;
    if (!trial->run_folder) trial->has_ended = listing->has_ended;
    trial->expected_workers = listing->expected_workers;
    const char *collections = listing->workers.count ? listing->workers.items[0].collections_path : NULL;
    if (collections && !trial->collections_path) {
        TRY(trial->collections_path = text_copy(&trial->arena, str(collections)));
        trial->version++;
    }
    for (size_t i = 0; i < listing->workers.count; i++) TRY(plan_index(refresh, &listing->workers.items[i]));
    return do_tasks(refresh);
}

static int64_t start_date(const Shard *shard) {
    return add_capped(shard->capture.facts.start, max_i64(shard->capture.facts.epoch, 0));
}

// Of two logs of one rank, the later attempt comes first.
static int compare_pages(const void *left, const void *right) {
    const ShardSave *a = left, *b = right;
    if (a->save->step != b->save->step) return COMPARE(a->save->step, b->save->step);
    int order = strcmp(a->shard->worker, b->shard->worker);
    if (!order) order = COMPARE(a->shard->log_path != NULL, b->shard->log_path != NULL);
    return order ? order : COMPARE(start_date(b->shard), start_date(a->shard));
}

static bool list_pages(Trial *trial) {
    for (size_t i = 0; i < trial->shards.count; i++) {
        const Shard *shard = trial->shards.items[i];
        if (shard->name_ids.count < shard->capture.tensors.count) continue; // memory ran out
        const TensorValue *values = shard->capture.tensor_values.items;
        for (size_t first = 0, end = 0; first < shard->capture.tensor_values.count; first = end) {
            while (end < shard->capture.tensor_values.count && values[end].save == values[first].save) end++;
            ShardSave page = {shard, &shard->capture.tensor_saves.items[values[first].save], values + first,
                              end - first};
            TRY(!is_wanted(trial, page.save->step) || vec_push(&trial->arena, &trial->pages, page));
        }
    }
    vec_sort(&trial->pages, compare_pages);
    return true;
}

static bool read_news(Refresh *refresh) {
    Trial *trial = refresh->trial;
    Mirror mirror = {.uri = trial->path, .path = trial->path, .is_quiet = trial->folder != NULL};
    if (is_s3_uri(trial->path) && !refresh_mirror(refresh->arena, &mirror, refresh->warnings, refresh->error)) {
        trial->has_ended = false;
        return mirror.is_transient && trial->folder &&
               warn(refresh, text_format(refresh->arena, "%s; what was read before stays", error_text(refresh->error)));
    }
    const TrialListing *listing = NULL;
    if (!trial->folder && !trial->run_folder) {
        TRY(list_trial(refresh->arena, mirror.path, &listing));
        TRY(listing ? (trial->folder = text_copy(&trial->arena, str(mirror.path))) != NULL
                    : search(refresh, mirror.path));
    }
    // The logs come first, since a step's raw tensors are written before the next step is logged.
    if (trial->run_folder) TRY(read_logs(refresh));
    if (trial->folder && !listing) TRY(list_trial(refresh->arena, trial->folder, &listing));
    if (trial->folder && !listing && !trial->run_folder)
        return fail(refresh->error, "%s: the trial is gone", trial->folder);
    TRY(!listing || read_index(refresh, listing));
    advance_by_logs(trial);
    return true;
}

bool trial_refresh(Trial *trial, Arena *arena, TextVec *warnings, Error *error) {
    if (trial->has_ended) return true;
    Refresh refresh = {trial, arena, warnings, error};
    // Unlike a trial on a disk, these are not looked at in an order that has the end before the rest.
    bool may_miss_last_news = trial->folder && (trial->run_folder || is_s3_uri(trial->path));
    bool done = read_news(&refresh) && (!trial->has_ended || !may_miss_last_news || read_news(&refresh));
    trial->has_ended = done && (trial->has_ended || trial->complete_until >= trial->wanted.end);
    if (trial->has_ended) trial->complete_until = INT64_MAX;
    return (trial->pages.count || list_pages(trial)) && done && show_uris_in_all(arena, warnings);
}

void trial_close(Trial *trial) {
    for (size_t i = 0; i < trial->shards.count; i++) {
        builder_free(&trial->shards.items[i]->builder);
        capture_free(&trial->shards.items[i]->capture);
    }
    arena_free(&trial->arena);
    *trial = (Trial){0};
}
