#include "model/nesting.h"

#include "base/search.h"
#include "base/sort.h"
#include "base/threads.h"
#include "model/args.h"

typedef struct {
    Capture *capture;
    uint32_t *scratch;
    uint32_t *by_size; // tracks, the largest first so that threads finish together
    Interval *bounds;  // of each track
} NestingWork;

static inline bool is_outer(const Capture *capture, uint32_t a, uint32_t b) {
    if (span_start(capture, a) != span_start(capture, b)) return span_start(capture, a) < span_start(capture, b);
    if (span_duration(capture, a) != span_duration(capture, b))
        return span_duration(capture, a) > span_duration(capture, b);
    if (span_kind(capture, a) != span_kind(capture, b)) return span_kind(capture, a) < span_kind(capture, b);
    return capture->spans.correlation.items[a] < capture->spans.correlation.items[b];
}
DEFINE_SORT(sort_outer_first, uint32_t, is_outer)

static inline bool has_lower_correlation(const Capture *capture, uint32_t a, uint32_t b) {
    const int64_t *ids = capture->spans.correlation.items;
    return ids[a] != ids[b] ? ids[a] < ids[b] : is_outer(capture, a, b);
}
DEFINE_SORT(sort_by_correlation, uint32_t, has_lower_correlation)

static inline bool has_more_spans(const Capture *capture, uint32_t a, uint32_t b) {
    return capture->tracks.items[a].count > capture->tracks.items[b].count;
}
DEFINE_SORT(sort_largest_first, uint32_t, has_more_spans)

static inline bool contains(const Capture *capture, uint32_t outer, uint32_t inner) {
    int64_t end = span_end(capture, outer);
    // With whole microseconds, a short launch can seem to start just as its operator ends.
    bool may_touch = span_duration(capture, outer) == 0 || span_kind(capture, inner) == KIND_RUNTIME;
    return span_end(capture, inner) <= end && (span_start(capture, inner) < end || may_touch);
}

static void describe_device_track(const Capture *capture, Track *track, uint32_t row) {
    track->kind = TRACK_DEVICE;
    if (track->device != UNKNOWN) return;
    track->device = span_arg_integer(capture, row, ARG_DEVICE);
    if (track->device == UNKNOWN) track->device = parse_integer(capture_text(capture, track->process));
    track->stream = span_arg_integer(capture, row, ARG_STREAM);
    if (track->stream == UNKNOWN) track->stream = parse_integer(capture_text(capture, track->thread));
}

static void nest_track(const NestingWork *job, uint32_t index) {
    const Capture *capture = job->capture;
    Track *track = &capture->tracks.items[index];
    Interval bounds = {INT64_MAX, -INT64_MAX};
    uint32_t *rows = capture->order.items + track->first, *parents = capture->spans.parent.items;
    sort_outer_first(rows, job->scratch + track->first, track->count, capture);
    uint32_t open[2] = {NO_ROW, NO_ROW}, on_device = NO_ROW;
    for (size_t i = 0; i < track->count; i++) {
        uint32_t row = rows[i];
        Kind kind = span_kind(capture, row);
        bounds =
            (Interval){min_i64(bounds.start, span_start(capture, row)), max_i64(bounds.end, span_end(capture, row))};
        parents[row] = NO_ROW;
        if (is_on_device(kind)) {
            // Device work can overlap on one stream, and never nests.
            if (on_device == NO_ROW || (is_device_work(kind) && !is_device_work(span_kind(capture, on_device))))
                on_device = row;
            continue;
        }
        uint32_t *innermost = &open[kind == KIND_PYTHON];
        while (*innermost != NO_ROW && !contains(capture, *innermost, row)) *innermost = parents[*innermost];
        parents[row] = *innermost;
        *innermost = row;
    }
    job->bounds[index] = bounds;
    if (on_device != NO_ROW) describe_device_track(capture, track, on_device);
}

// The first of the sorted `calls` with this correlation or a higher one. Work mostly follows its launches' order, so
// the search widens from the last answer.
static size_t find_call(const Capture *capture, const U32Vec *calls, size_t near, int64_t id) {
    const int64_t *ids = capture->spans.correlation.items;
    size_t low = near, high = near;
    for (size_t step = 1; low > 0 && ids[calls->items[low - 1]] >= id; step *= 2) low -= min_size(step, low);
    for (size_t step = 1; high < calls->count && ids[calls->items[high]] < id; step *= 2)
        high = min_size(high + step, calls->count);
    return FIRST_WHERE(at, low, high, ids[calls->items[at]] >= id);
}

static bool link_launches(Arena *arena, const Capture *capture) {
    const int64_t *ids = capture->spans.correlation.items;
    U32Vec calls = {0};
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (ids[row] != UNKNOWN &&
            (span_kind(capture, row) == KIND_RUNTIME ||
             (span_kind(capture, row) == KIND_ANNOTATION && span_role(capture, row) == ROLE_PROGRAM)))
            TRY(vec_push(arena, &calls, row));
    uint32_t *scratch = arena_new(arena, uint32_t, calls.count);
    TRY(scratch);
    sort_by_correlation(calls.items, scratch, calls.count, capture);
    size_t at = 0;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        capture->spans.launch.items[row] = NO_ROW;
        if (!is_on_device(span_kind(capture, row)) || ids[row] == UNKNOWN) continue;
        at = find_call(capture, &calls, at, ids[row]);
        if (at < calls.count && ids[calls.items[at]] == ids[row]) capture->spans.launch.items[row] = calls.items[at];
    }
    return true;
}

static bool run_task(void *context, size_t index) {
    const NestingWork *job = context;
    if (index > 0) {
        nest_track(job, job->by_size[index - 1]);
        return true;
    }
    Arena arena = {0};
    bool done = link_launches(&arena, job->capture);
    arena_free(&arena);
    return done;
}

static void group_by_track(Capture *capture) {
    Track *tracks = capture->tracks.items;
    for (uint32_t row = 0; row < span_count(capture); row++) tracks[span_track(capture, row)].count++;
    uint32_t first = 0;
    for (size_t i = 0; i < capture->tracks.count; i++) {
        tracks[i].first = first;
        first += tracks[i].count;
        tracks[i].count = 0;
    }
    for (uint32_t row = 0; row < span_count(capture); row++) {
        Track *track = &tracks[span_track(capture, row)];
        capture->order.items[track->first + track->count++] = row;
    }
}

static bool nest_and_link_with(Arena *arena, Capture *capture, size_t threads) {
    size_t count = span_count(capture), tracks = capture->tracks.count;
    NestingWork job = {.capture = capture,
                       .scratch = arena_new(arena, uint32_t, count + tracks),
                       .by_size = arena_new(arena, uint32_t, tracks),
                       .bounds = arena_new(arena, Interval, tracks)};
    TRY(job.scratch && job.by_size && job.bounds && vec_resize(&capture->arena, &capture->order, count) &&
        vec_resize(&capture->arena, &capture->spans.parent, count) &&
        vec_resize(&capture->arena, &capture->spans.launch, count));
    group_by_track(capture);
    for (uint32_t i = 0; i < tracks; i++) job.by_size[i] = i;
    sort_largest_first(job.by_size, job.scratch, tracks, capture);
    TRY(parallel_for(count > 10000 ? threads : 1, tracks + 1, run_task, &job));
    for (size_t i = 0; i < tracks; i++) {
        capture->facts.start = min_i64(capture->facts.start, job.bounds[i].start);
        capture->facts.end = max_i64(capture->facts.end, job.bounds[i].end);
    }
    return true;
}

bool nest_and_link(Capture *capture, size_t threads) {
    if (span_count(capture) == 0) return true;
    Arena arena = {0};
    bool done = nest_and_link_with(&arena, capture, threads);
    arena_free(&arena);
    return done;
}
