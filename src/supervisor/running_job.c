#include "supervisor/running_job.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/mirror_paths.h"
#include "base/numbers.h"
#include "log/control.h"
#include "log/format.h"
#include "read/run/ending.h"
#include "render/words.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_PERIOD (20 * MILLISECOND)

static void pause_for(int64_t ns) {
    struct timespec pause = to_timespec(ns);
    nanosleep(&pause, NULL);
}

// A process writes to its log several times a second, even when it is stuck.
bool is_being_written(const char *log, const RunManifest *manifest) {
    struct stat status;
    return stat(log, &status) == 0 &&
           status_of_open_log(log, manifest, status.st_mtim.tv_sec * SECOND, 0, false) == STATUS_RUNNING;
}

typedef struct {
    VEC(LiveProcess) ranks, others;
    int64_t world_size;
    size_t ended_ranks;
} LiveProcesses;

static bool list_processes(LiveJob *job, const char *subfolder, LiveProcesses *live) {
    const char *folder = path_join(job->arena, job->folder, subfolder);
    TextVec names = {0};
    *live = (LiveProcesses){0};
    TRY(folder);
    list_folder(job->arena, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        Str name = str(names.items[i]);
        if (!str_ends(name, ".log")) continue;
        const char *log = path_join(job->arena, folder, name.data);
        RunManifest manifest;
        TRY(log && read_log_manifest(job->arena, log, &manifest));
        bool is_rank = str_is(str(manifest.role), "rank");
        if (str_is(str(manifest.role), "worker")) continue;
        if (!is_being_written(log, &manifest)) {
            live->ended_ranks += is_rank;
            continue;
        }
        LiveProcess process = {.name = text_copy(job->arena, (Str){name.data, name.length - strlen(".log")}),
                               .host = manifest.host,
                               .pid = manifest.pid,
                               .rank = is_rank ? manifest.rank : UNKNOWN};
        TRY(process.name &&
            (is_rank ? vec_push(job->arena, &live->ranks, process) : vec_push(job->arena, &live->others, process)));
        live->world_size = max_i64(live->world_size, manifest.world_size);
    }
    return true;
}

static int compare_ranks(const void *left, const void *right) {
    const LiveProcess *a = left, *b = right;
    return a->rank != b->rank ? COMPARE((uint64_t)a->rank, (uint64_t)b->rank) : strcmp(a->name, b->name);
}

static bool await_processes(LiveJob *job, bool ranks_only, Error *error) {
    LiveProcesses live, recorders;
    for (;; pause_for(10 * POLL_PERIOD)) {
        TRY(list_processes(job, PROCESSES_FOLDER, &live) && list_processes(job, HOSTS_FOLDER, &recorders));
        if (live.ranks.count + live.others.count + recorders.others.count == 0)
            return fail(error, "%s: the job has ended; use `stepscope report` on its run folder", job->folder);
        bool has_all = live.ranks.count && (int64_t)(live.ranks.count + live.ended_ranks) >= live.world_size;
        if (has_all || (!ranks_only && live.ranks.count + live.others.count) || monotonic_ns() > job->deadline) break;
    }
    for (size_t i = 0; i < live.ranks.count; i++) TRY(vec_push(job->arena, &job->processes, live.ranks.items[i]));
    bool lacks_ranks = live.ranks.count == 0 || (int64_t)live.ranks.count < live.world_size;
    for (size_t i = 0; i < live.others.count && lacks_ranks && !ranks_only; i++)
        TRY(vec_push(job->arena, &job->processes, live.others.items[i]));
    vec_sort(&job->processes, compare_ranks);
    if (job->processes.count == 0)
        return fail(error, "%s: the job is running, but %s; wait longer with --timeout", job->folder,
                    ranks_only ? "no rank has begun a training step"
                               : "none of its Python processes has loaded a framework");
    if ((int64_t)live.ranks.count >= live.world_size) return true;
    const char *warning = text_format(job->arena, "only %zu of %" PRId64 " ranks are running and have begun training",
                                      live.ranks.count, live.world_size);
    TRY(warning);
    print_message("warning: ", warning);
    return true;
}

bool find_live_job(Arguments *arguments, int64_t default_timeout_s, bool ranks_only, LiveJob *job, Error *error) {
    *job = (LiveJob){.arena = &arguments->arena};
    TRY(option_number(arguments, "timeout", 1, 86400, &default_timeout_s, error));
    if (arguments->operands.count != 1) return fail(error, "give one run folder: that of the job that is running");
    job->folder = arguments->operands.items[0];
    job->deadline = monotonic_ns() + default_timeout_s * SECOND;
    if (is_s3_uri(job->folder))
        return fail(error, "%s: a job cannot be reached through S3; give its local folder", job->folder);
    if (access(job->folder, F_OK) != 0) return fail(error, "%s: %s", job->folder, strerror(errno));
    int64_t version;
    TRY(read_run_version(job->arena, job->folder, &version));
    if (version == UNKNOWN) return fail(error, "%s: it is not a run folder of `stepscope record`", job->folder);
    return await_processes(job, ranks_only, error);
}

bool send_request(LiveJob *job, const char *prefix, const char *suffix, Str content, const char **name, Error *error) {
    const char *folder = path_join(job->arena, job->folder, CONTROL_FOLDER);
    *name = text_format(job->arena, "%s%" PRIx64 "%x%s", prefix, wall_ns(), getpid(), suffix);
    const char *path = folder && *name ? path_join(job->arena, folder, *name) : NULL;
    TRY(path);
    return (make_folders(folder) && publish_file(path, content, true)) ||
           fail(error, "cannot write to %s: %s", folder, strerror(errno));
}

void withdraw_request(LiveJob *job, const char *name) {
    const char *path = text_format(job->arena, "%s/" CONTROL_FOLDER "/%s", job->folder, name);
    if (path) unlink(path);
}

bool is_still_running(LiveJob *job, const LiveProcess *process) {
    char *log = text_format(job->arena, "%s/" PROCESSES_FOLDER "/%s.log", job->folder, process->name);
    bool result = log && is_being_written(log, &(RunManifest){.host = process->host, .pid = process->pid});
    arena_release(job->arena, log);
    return result;
}

// The folder is listed, since NFS remembers for a while that a name was not there.
static bool collect_answers(LiveJob *job, const char *folder, const char *tail) {
    Arena scratch = {0};
    TextVec names = {0};
    bool done = true;
    list_folder(&scratch, folder, &names);
    for (size_t i = 0; i < names.count && done; i++) {
        Str name = str(names.items[i]);
        for (size_t j = 0; j < job->processes.count && str_ends(name, tail) && done; j++) {
            LiveProcess *process = &job->processes.items[j];
            if (!process->answer && str_is((Str){name.data, name.length - strlen(tail)}, process->name))
                done = (process->answer = path_join(job->arena, folder, name.data)) != NULL;
        }
    }
    arena_free(&scratch);
    return done;
}

bool await_answers(LiveJob *job, const char *subfolder, const char *name, const char *suffix, int64_t deadline) {
    const char *folder = path_join(job->arena, job->folder, subfolder),
               *tail = text_format(job->arena, ".%s%s", name, suffix);
    TRY(folder && tail);
    for (size_t i = 0; i < job->processes.count; i++) job->processes.items[i].answer = NULL;
    for (bool is_awaited = true; is_awaited && monotonic_ns() < deadline;) {
        pause_for(POLL_PERIOD);
        TRY(collect_answers(job, folder, tail));
        is_awaited = false;
        for (size_t i = 0; i < job->processes.count && !is_awaited; i++)
            is_awaited = !job->processes.items[i].answer && is_still_running(job, &job->processes.items[i]);
    }
    // A process may have answered just before it ended.
    return collect_answers(job, folder, tail);
}

const char *describe_process(LiveJob *job, const LiveProcess *process) {
    return process->rank == UNKNOWN
               ? text_format(job->arena, "process %s, which has run no training step", process->name)
               : text_format(job->arena, "rank %" PRId64 " (%s)", process->rank, process->name);
}

bool check_answers(LiveJob *job, Error *error) {
    size_t answered = 0;
    for (size_t i = 0; i < job->processes.count; i++) {
        const LiveProcess *process = &job->processes.items[i];
        answered += process->answer != NULL;
        if (process->answer) continue;
        const char *who = describe_process(job, process);
        const char *warning = who ? text_format(job->arena, "%s did not answer: %s", who,
                                                is_still_running(job, process)
                                                    ? "it is suspended, is not Python, or cannot reach the run folder"
                                                    : "it has ended")
                                  : NULL;
        TRY(warning);
        print_message("warning: ", warning);
    }
    return answered || fail(error, "%s: no rank answered", job->folder);
}
