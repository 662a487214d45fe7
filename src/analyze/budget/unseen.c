#include "analyze/budget/unseen.h"

#define KIND_BIT(kind) (1u << (kind))
#define DEVICE_WORK (KIND_BIT(KIND_KERNEL) | KIND_BIT(KIND_COPY) | KIND_BIT(KIND_MEMSET))
#define FRAMEWORK_WORK (KIND_BIT(KIND_OPERATOR) | KIND_BIT(KIND_RUNTIME) | KIND_BIT(KIND_PHASE))

enum { LEAST_SILENT_OPERATORS = 4 };

const char *unseen_name(UnseenKind kind) {
    static const char *const names[UNSEEN_COUNT] = {"kernels", "queued_work", "device",   "host",
                                                    "events",  "foreign",     "step_work"};
    return names[kind];
}

// What a capture has at all, and when.
typedef struct {
    unsigned kinds;
    Interval host, device, calls; // the last is of the runtime's
    size_t host_spans;
} CaptureCoverage;

static void widen(Interval *extent, Interval time) {
    *extent = (Interval){min_i64(extent->start, time.start), max_i64(extent->end, time.end)};
}

static CaptureCoverage measure_extents(const Capture *capture) {
    const Interval none = {INT64_MAX, -INT64_MAX};
    CaptureCoverage extents = {.host = none, .device = none, .calls = none};
    for (uint32_t row = 0; row < span_count(capture); row++) {
        Kind kind = span_kind(capture, row);
        extents.kinds |= KIND_BIT(kind);
        if (is_device_work(kind)) widen(&extents.device, span_interval(capture, row));
        if (kind == KIND_RUNTIME) widen(&extents.calls, span_interval(capture, row));
        if (is_on_device(kind) || kind == KIND_WINDOW || kind == KIND_OTHER) continue;
        widen(&extents.host, span_interval(capture, row));
        extents.host_spans++;
    }
    return extents;
}

// The longest span of a process that has nothing but events of unknown kinds, as another maker's accelerator has.
static bool find_foreign_span(Arena *arena, const Capture *capture, uint32_t *longest) {
    bool *is_understood = arena_new(arena, bool, interner_count(&capture->strings));
    TRY(is_understood);
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (span_kind(capture, row) != KIND_OTHER && span_kind(capture, row) <= KIND_OPERATOR)
            is_understood[capture->tracks.items[span_track(capture, row)].process] = true;
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (span_kind(capture, row) == KIND_OTHER &&
            !is_understood[capture->tracks.items[span_track(capture, row)].process] &&
            (*longest == NO_ROW || span_duration(capture, row) > span_duration(capture, *longest)))
            *longest = row;
    return true;
}

// A full buffer or a cut file ends the device's part of a trace early. Operators that always launched then go on
// without launches.
static bool find_silent_operators(Arena *arena, Analysis *analysis, const CaptureCoverage *extents, Intervals *silent) {
    const Capture *capture = analysis->capture;
    Interval traced = extents->calls;
    widen(&traced, extents->device);
    if (interval_length(interval_clip(traced, extents->host)) >= interval_length(extents->host) / 20 * 19) return true;
    const int64_t *launched = device_times(analysis);
    struct Calls {
        size_t all, launching, before, after;
    } *by_name = arena_new(arena, struct Calls, interner_count(&capture->strings));
    TRY(launched && by_name);
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (span_kind(capture, row) != KIND_OPERATOR) continue;
        struct Calls *calls = &by_name[span_label(capture, row)->name];
        calls->before += span_end(capture, row) < traced.start;
        calls->after += span_start(capture, row) > traced.end;
        calls->all += interval_holds(extents->calls, span_start(capture, row));
        calls->launching += launched[row] > 0;
    }
    size_t before = 0, after = 0;
    for (size_t i = 0; i < interner_count(&capture->strings); i++) {
        if (!by_name[i].launching || by_name[i].launching < by_name[i].all) continue;
        before += by_name[i].before;
        after += by_name[i].after;
    }
    return (before < LEAST_SILENT_OPERATORS || intervals_add(arena, silent, (Interval){-INT64_MAX, traced.start})) &&
           (after < LEAST_SILENT_OPERATORS || intervals_add(arena, silent, (Interval){traced.end, INT64_MAX}));
}

// Events with no time belong to the steps that have too few. If those are not enough, they may belong anywhere.
static bool find_emptied_steps(Arena *arena, const Analysis *analysis, const CaptureCoverage *extents,
                               Intervals *emptied) {
    const Capture *capture = analysis->capture;
    const Loop *loop = analysis->loop;
    int64_t *counts = arena_new(arena, int64_t, loop->steps.count), most = 0, lacking = 0;
    TRY(counts);
    for (uint32_t row = 0; row < span_count(capture); row++) {
        const Step *step = is_on_device(span_kind(capture, row)) ? NULL : step_at(loop, span_start(capture, row));
        if (step) most = max_i64(most, ++counts[step - loop->steps.items]);
    }
    int64_t lost = capture->facts.untimed_events;
    for (size_t i = 0; i < loop->steps.count; i++) {
        if (counts[i] >= most - most / 10 || (most - counts[i]) / 2 > lost) continue;
        lacking += most - counts[i];
        TRY(intervals_add(arena, emptied, loop->steps.items[i].time));
    }
    if (lacking >= lost / 2 || lost < (int64_t)extents->host_spans / 20) return true;
    emptied->count = 0;
    return intervals_add(arena, emptied, ALL_TIME);
}

bool find_untraced_time(Arena *arena, Analysis *analysis, Unseen *unseen) {
    const Capture *capture = analysis->capture;
    CaptureCoverage extents = measure_extents(capture);
    Intervals *time = unseen->time;
    if (capture->facts.untimed_events) TRY(find_emptied_steps(arena, analysis, &extents, &time[UNSEEN_EVENTS]));
    if (extents.kinds & DEVICE_WORK) {
        if (!extents.host_spans) return intervals_add(arena, &time[UNSEEN_HOST], ALL_TIME);
        return intervals_subtract(arena, &(Intervals){&extents.device, extents.device.end > extents.device.start},
                                  &(Intervals){&extents.host, extents.host.end > extents.host.start},
                                  &time[UNSEEN_HOST]) &&
               find_silent_operators(arena, analysis, &extents, &time[UNSEEN_DEVICE]);
    }
    if (extents.kinds & KIND_BIT(KIND_OTHER)) TRY(find_foreign_span(arena, capture, &unseen->witness[UNSEEN_FOREIGN]));
    bool shows_work = (extents.kinds & FRAMEWORK_WORK) || analysis->by_role[ROLE_PROGRAM].count;
    UnseenKind kind = unseen->witness[UNSEEN_FOREIGN] != NO_ROW ? UNSEEN_FOREIGN
                      : !shows(&capture->facts, SHOWS_DEVICE)   ? UNSEEN_DEVICE
                      : shows_work                              ? UNSEEN_COUNT
                                                                : UNSEEN_STEP_WORK;
    return kind == UNSEEN_COUNT || intervals_add(arena, &time[kind], ALL_TIME);
}
