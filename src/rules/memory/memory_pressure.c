#include "rules/core/findings.h"
#include "rules/core/readings.h"

enum { STALL_SHARE = 2 };

// The fullest of one kind of memory.
typedef struct {
    double share, size;
    Str host, device;
} Level;

static void keep_fullest(Level *fullest, double used, double size, Str host, Row row) {
    if (size > 0 && used / size > fullest->share) *fullest = (Level){used / size, size, host, row_text(row, "device")};
}

static Level fullest_of(const RuleContext *context, const char *used, const char *size) {
    Level fullest = {0};
    EACH_ROW(row, whole(context, "system_by_phase")) {
        if (row_is(row, "metric", used))
            keep_fullest(&fullest, row_real(row, "max"), peak_beside(row, size), row_text(row, "host"), row);
    }
    return fullest;
}

static Level fullest_host(const RuleContext *context) {
    Level fullest = {0};
    EACH_READING(row, context, "memory_used") {
        double size = row_real(row, "mean") + row_real(reading_beside(row, "memory_available"), "mean");
        keep_fullest(&fullest, peak_beside(row, "memory_used"), size, row_text(row, "host"), row);
    }
    if (fullest.share > 0) return fullest;
    EACH_READING(row, context, "memory_utilization")
    keep_fullest(&fullest, row_real(row, "max"), 100, row_text(row, "host"), row);
    fullest.size = NAN;
    return fullest;
}

static bool tell_of(RuleContext *context, Level level, const char *what, const char *action, const char *reason,
                    bool is_usual) {
    if (!is_worth_a_look(context, level.share)) return true;
    const char *source = name_source(context, level.host, level.device);
    TRY(source);
    Finding finding = {
        .cause = "memory_pressure",
        .summary = text_format(context->arena, "On %s, %s gets %.0f%% full", source, what, 100 * fmin(level.share, 1)),
        .action = action,
        .reason = reason,
        .location.line = UNKNOWN,
        .rank = UNKNOWN,
        .speedup = NO_SPEEDUP,
        .evidence = {{"used_share", real(level.share)}, {"size_bytes", real(level.size)}},
        .is_symptom = is_usual || was_warned_of(context, "out_of_memory")};
    add_evidence(context, &finding, "host", text_or_null(level.host));
    add_evidence(context, &finding, "device", text_or_null(level.device));
    return conclude(context, level.share, finding);
}

static bool check_devices(RuleContext *context) {
    const char *action = "Leave room for the largest batch, with a smaller one or with activation checkpointing";
    Level fullest = {0};
    EACH_ROW(row, whole(context, "memory")) {
        keep_fullest(&fullest, row_real(row, "peak_allocated_bytes"), row_real(row, "capacity_bytes"), (Str){0}, row);
    }
    if (fullest.share > 0)
        return tell_of(context, fullest, "memory", action,
                       "near the limit the allocator frees its cache and retries, which stalls the GPU", false);
    return tell_of(context, fullest_of(context, "gpu_memory_used", "gpu_memory_total"), "memory", action,
                   "this is the driver's figure, which counts what a framework has only set aside", true);
}

static bool check_stalls(RuleContext *context) {
    Row row = highest_reading(context, (Str){0}, "cgroup_memory_pressure");
    if (!row_exists(row)) row = highest_reading(context, (Str){0}, "memory_pressure_full");
    double share = row_real(row, "mean") / 100;
    if (!(share > 0 && share >= context->parameters[STALL_SHARE])) return true;
    const char *source = name_source(context, row_text(row, "host"), (Str){0});
    TRY(source);
    Finding finding = {
        .cause = "memory_pressure",
        .severity = was_warned_of(context, "out_of_memory") ? SEVERITY_INFO : SEVERITY_WARNING,
        .summary = text_format(context->arena, "On %s, tasks stall for memory %.0f%% of the time", source, 100 * share),
        .action = "Ask for more memory, or keep less data in it",
        .reason = "the kernel is reclaiming pages, or reading back those that it dropped",
        .location.line = UNKNOWN,
        .rank = UNKNOWN,
        .speedup = NO_SPEEDUP,
        .evidence = {{"stall_share", real(share)}}};
    return add_finding(context, finding);
}

static bool check(RuleContext *context) {
    const char *action = runs_on_torch(context) ? "Ask for more memory, or lower num_workers or prefetch_factor"
                                                : "Ask for more memory, or have the input pipeline hold fewer batches";
    return tell_of(context, fullest_host(context), "memory", action,
                   "little is left for the file cache, and the kernel kills a process when none is", false) &&
           tell_of(context, fullest_of(context, "cgroup_memory", "cgroup_memory_limit"),
                   "the memory of the job's cgroup", action, "at its limit the kernel kills a process", false) &&
           tell_of(context, fullest_of(context, "shm_used", "shm_size"), "/dev/shm",
                   runs_on_torch(context)
                       ? "Enlarge it (docker run --shm-size), or lower num_workers or prefetch_factor"
                       : "Enlarge it (docker run --shm-size)",
                   "workers pass batches through it, and die of a bus error when it is full", false) &&
           check_devices(context) && check_stalls(context);
}

const Rule memory_pressure_rule = {
    .name = "memory_pressure",
    .help = "the memory of a machine, a cgroup or a GPU, or /dev/shm, is nearly full",
    .view = "system_by_phase",
    .whole_views = "system_by_phase memory",
    .needs_no_ranks = true,
    .parameters = {{"warn_share", 0.95, 0, 1, "warn when it gets this full"},
                   {"info_share", 0.9, 0, 1, "mention it when it gets this full"},
                   {"stall_share", 0.1, 0, 1, "warn when tasks stall for memory in this share of training"}},
    .check = check};
