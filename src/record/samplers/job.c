// The job's process tree. The kernel adds a reaped child's CPU time and I/O to its parent's, so sums over the living
// stay continuous as loader workers come and go.
#include "base/clock.h"
#include "base/files.h"
#include "record/sampler.h"

#include <unistd.h>

#define REFRESH_PERIOD SECOND

// Fields of /proc/PID/stat, counted from the one after the name.
enum {
    PARENT = 1,
    USER_TICKS = 11,
    CHILD_SYSTEM_TICKS = 14,
    THREADS = 17,
    START_TICK = 19,
    RESIDENT_PAGES = 21,
    FIELD_COUNT
};

typedef struct {
    int64_t pid;
    int64_t start_tick; // with the pid, tells a process from a later one
} Process;

typedef struct {
    VEC(Process) processes;
    int64_t refreshed_at, newest_pid;
} Tree;

static bool read_stat(Gauge *gauge, int64_t pid, int64_t fields[FIELD_COUNT]) {
    Str text = read_once(gauge, "/proc/%d/stat", (int)pid);
    const char *name_end = str_find_last(text, ")");
    TRY(name_end);
    read_integers(str_between(name_end + 1, text.data + text.length), fields, FIELD_COUNT);
    return fields[RESIDENT_PAGES] >= 0;
}

static bool has_process(const Tree *tree, int64_t pid) {
    for (size_t i = 0; i < tree->processes.count; i++)
        if (tree->processes.items[i].pid == pid) return true;
    return false;
}

static bool add_process(Gauge *gauge, Tree *tree, int64_t pid) {
    return pid <= 0 || has_process(tree, pid) || vec_push(&gauge->arena, &tree->processes, (Process){pid, UNKNOWN});
}

static bool add_listed_children(Arena *arena, Gauge *gauge, Tree *tree, int64_t pid) {
    TextVec threads = {0};
    if (!list_folder(arena, text_format(arena, "%s/proc/%d/task", gauge->root, (int)pid), &threads)) return true;
    for (size_t i = 0; i < threads.count; i++)
        for (Str rest = str_trim(read_once(gauge, "/proc/%d/task/%s/children", (int)pid, threads.items[i]));
             rest.length;)
            TRY(add_process(gauge, tree, parse_integer(str_take_word(&rest))));
    return true;
}

// Where the kernel lists no children, every process's parent has to be read.
static bool add_scanned_children(Arena *arena, Gauge *gauge, Tree *tree) {
    TextVec names = {0};
    I64Vec pairs = {0};
    TRY(list_folder(arena, text_format(arena, "%s/proc", gauge->root), &names));
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid = parse_integer(str(names.items[i])), fields[FIELD_COUNT];
        if (pid > 0 && read_stat(gauge, pid, fields))
            TRY(vec_push(arena, &pairs, pid) && vec_push(arena, &pairs, fields[PARENT]));
    }
    for (size_t i = 0; i < tree->processes.count; i++)
        for (size_t j = 0; j < pairs.count; j += 2)
            if (pairs.items[j + 1] == tree->processes.items[i].pid) TRY(add_process(gauge, tree, pairs.items[j]));
    return true;
}

static void refresh(Gauge *gauge, Tree *tree) {
    Arena arena = {0};
    const char *listing = text_format(&arena, "%s/proc/%d/task/%d/children", gauge->root, gauge->job, gauge->job);
    bool is_listed = listing && access(listing, R_OK) == 0, going = add_process(gauge, tree, gauge->job);
    if (going && !is_listed) add_scanned_children(&arena, gauge, tree);
    for (size_t i = 0; i < tree->processes.count && is_listed && going; i++)
        going = add_listed_children(&arena, gauge, tree, tree->processes.items[i].pid);
    arena_free(&arena);
    tree->refreshed_at = gauge->now;
}

// The last field of loadavg is the newest process id. While it stays the same, the tree cannot have grown.
static bool may_have_grown(Gauge *gauge, Tree *tree) {
    int64_t fields[5];
    read_integers(read_kept(gauge, "/proc/loadavg"), fields, COUNT_OF(fields));
    bool is_same = fields[4] > 0 && fields[4] == tree->newest_pid;
    tree->newest_pid = fields[4];
    return !is_same;
}

static void sample(Gauge *gauge, void **state) {
    Tree *tree = *state ? *state : (*state = arena_new(&gauge->arena, Tree, 1));
    if (!tree) return;
    // A small tree is cheap to search, and a newcomer found late brings all its time to one reading.
    bool is_due = tree->processes.count <= 4 || gauge->now - tree->refreshed_at >= REFRESH_PERIOD;
    if (is_due && may_have_grown(gauge, tree)) refresh(gauge, tree);
    int64_t ticks = 0, pages = 0, threads = 0, bytes_read = UNKNOWN, bytes_written = 0;
    size_t living = 0;
    for (size_t i = 0; i < tree->processes.count; i++) {
        Process process = tree->processes.items[i];
        int64_t fields[FIELD_COUNT];
        if (!read_stat(gauge, process.pid, fields) ||
            (process.start_tick != UNKNOWN && process.start_tick != fields[START_TICK]))
            continue;
        tree->processes.items[living++] = (Process){process.pid, fields[START_TICK]};
        for (size_t field = USER_TICKS; field <= CHILD_SYSTEM_TICKS; field++) ticks += max_i64(fields[field], 0);
        pages += fields[RESIDENT_PAGES];
        threads += max_i64(fields[THREADS], 0);
        Str io = read_once(gauge, "/proc/%d/io", (int)process.pid);
        if (value_after(io, "rchar:") < 0) continue;
        bytes_read = max_i64(bytes_read, 0) + value_after(io, "rchar:");
        bytes_written += max_i64(value_after(io, "wchar:"), 0);
    }
    tree->processes.count = living;
    if (living == 0) return;
    log_rate(gauge, (Metric){.metric = "job_cpu", .unit = "cores"}, ticks, 1 / (double)sysconf(_SC_CLK_TCK));
    if (pages)
        log_level(gauge, (Metric){.metric = "job_memory", .unit = "bytes"},
                  (double)pages * (double)sysconf(_SC_PAGESIZE));
    log_level(gauge, (Metric){.metric = "job_processes", .unit = "count"}, (double)living);
    log_level(gauge, (Metric){.metric = "job_threads", .unit = "count"}, (double)threads);
    log_rate(gauge, (Metric){.metric = "job_read", .unit = "bytes/s"}, bytes_read, 1);
    if (bytes_read != UNKNOWN) log_rate(gauge, (Metric){.metric = "job_write", .unit = "bytes/s"}, bytes_written, 1);
}

const Sampler job_sampler = {.sample = sample};
