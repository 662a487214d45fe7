#include "analyze/steps/startup.h"

#include "analyze/budget/unseen.h"

#include <math.h>

// Start-up is where the device stalls before a kernel that has never run, for so many times as long as it does later.
enum { TIMES_THE_USUAL = 4, LEAST_KERNELS = 4 };
#define LEAST_STARTUP (20 * MILLISECOND)

typedef struct {
    const Capture *capture;
    U32Vec rows;       // the kernels that compute, by start
    int64_t *stalls;   // before each
    size_t early;      // so many have nearly the first half of the kernels' time
    int64_t last_work; // the end of the device's
    Unseen unseen;     // is no stall, since the device may have been busy
} Kernels;

static bool find_unseen(Arena *arena, Analysis *analysis, uint32_t stepping_track, Kernels *kernels) {
    const Capture *capture = analysis->capture;
    Intervals busy = {0}, idle;
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (is_device_work(span_kind(capture, row))) TRY(intervals_add(arena, &busy, span_interval(capture, row)));
    if (busy.count == 0) return true;
    TRY(intervals_normalize(arena, &busy) && intervals_subtract(arena, &(Intervals){&ALL_TIME, 1}, &busy, &idle));
    kernels->last_work = vec_last(&busy).end;
    Intervals *unseen = kernels->unseen.time;
    return find_missing_work(arena, analysis, stepping_track, &idle, &kernels->unseen) &&
           intervals_absorb(arena, &unseen[UNSEEN_KERNELS], &unseen[UNSEEN_QUEUED_WORK]);
}

static int64_t stall_within(const Kernels *kernels, Interval time) {
    return interval_length(time)
               ? interval_length(time) - intervals_length_within(&kernels->unseen.time[UNSEEN_KERNELS], time)
               : 0;
}

static bool list_kernels(Arena *arena, Kernels *kernels) {
    const Capture *capture = kernels->capture;
    double total = 0, so_far = 0;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (span_kind(capture, row) != KIND_KERNEL || span_role(capture, row) == ROLE_COLLECTIVE) continue;
        total += (double)span_duration(capture, row);
        TRY(vec_push(arena, &kernels->rows, row));
    }
    TRY(sort_spans(arena, capture, &kernels->rows) &&
        (kernels->stalls = arena_new(arena, int64_t, kernels->rows.count)));
    int64_t busy_until = capture->facts.start;
    for (size_t i = 0; i < kernels->rows.count; i++) {
        Interval time = span_interval(capture, kernels->rows.items[i]);
        kernels->stalls[i] = stall_within(kernels, (Interval){busy_until, time.start});
        busy_until = max_i64(busy_until, time.end);
        kernels->early += so_far < 0.45 * total;
        so_far += (double)interval_length(time);
    }
    return true;
}

static bool has_cold_call(const Analysis *analysis, int64_t end) {
    static const Role roles[] = {ROLE_LAUNCH, ROLE_ALLOCATION, ROLE_COMPILE, ROLE_TRACING};
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        const U32Vec *rows = &analysis->by_role[roles[i]];
        for (size_t j = 0; j < rows->count && span_start(analysis->capture, rows->items[j]) < end; j++)
            if (span_duration(analysis->capture, rows->items[j]) > COLD_CALL) return true;
    }
    return false;
}

// One pass through a model has kernels that run only once, such as its first and its last.
static bool repeats_kernels(const Kernels *kernels, size_t first, uint32_t *runs) {
    size_t names = 0, once = 0;
    for (size_t i = first; i < kernels->rows.count; i++) {
        uint32_t count = ++runs[span_label(kernels->capture, kernels->rows.items[i])->name];
        names += count == 1;
        once += count == 1;
        once -= count == 2;
    }
    return 10 * once <= names;
}

static bool search(Arena *arena, Analysis *analysis, uint32_t stepping_track, Startup *startup) {
    const Capture *capture = analysis->capture;
    Kernels kernels = {.capture = capture};
    TRY(find_unseen(arena, analysis, stepping_track, &kernels) && list_kernels(arena, &kernels));
    if (kernels.rows.count < LEAST_KERNELS || kernels.early >= kernels.rows.count) return true;
    double longest = 0, mean = 0, excess = 0, set_aside = 0;
    for (size_t i = kernels.early; i < kernels.rows.count; i++) {
        longest = fmax(longest, (double)kernels.stalls[i]);
        mean += (double)kernels.stalls[i] / (double)(kernels.rows.count - kernels.early);
    }
    bool *has_run = arena_new(arena, bool, interner_count(&capture->strings));
    uint32_t *runs = arena_new(arena, uint32_t, interner_count(&capture->strings));
    TRY(has_run && runs);
    size_t first = 0;
    for (size_t i = 0; i < kernels.early; i++) {
        excess += (double)kernels.stalls[i] - mean;
        StringId name = span_label(capture, kernels.rows.items[i])->name;
        if (has_run[name]) continue;
        has_run[name] = true;
        if (excess >= fmax(TIMES_THE_USUAL * longest, COLD_CALL)) {
            first = i;
            set_aside += excess;
        }
        excess = 0;
    }
    bool has_startup = set_aside >= LEAST_STARTUP;
    if (!has_startup) first = 0;
    // A launch that loads its kernel is start-up wherever it comes, as long as some kernels are left to judge.
    for (size_t i = first; i < kernels.rows.count - kernels.rows.count / 4; i++) {
        uint32_t launch = span_launch(capture, kernels.rows.items[i]);
        if (launch == NO_ROW || !intervals_hold(&kernels.unseen.loading, span_start(capture, launch))) continue;
        first = i;
        has_startup = true;
    }
    if (has_startup) startup->steady.start = span_start(capture, kernels.rows.items[first]);
    Interval shutdown = {kernels.last_work, capture->facts.end};
    startup->is_cold = has_cold_call(analysis, startup->steady.start);
    startup->repeats = repeats_kernels(&kernels, first, runs);
    if ((double)stall_within(&kernels, shutdown) >= fmax(TIMES_THE_USUAL * longest, LEAST_STARTUP))
        startup->steady.end = shutdown.start;
    return true;
}

bool find_startup(Analysis *analysis, uint32_t stepping_track, Startup *startup) {
    *startup = (Startup){.steady = {analysis->capture->facts.start, analysis->capture->facts.end}};
    Arena arena = {0};
    bool done = search(&arena, analysis, stepping_track, startup);
    arena_free(&arena);
    return done;
}
