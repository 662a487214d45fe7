#include "pages/timeline/lanes.h"

#include "analyze/budget/attribution.h"
#include "base/search.h"

static bool add_piece(TimelineLayout *layout, Band *band, size_t depth, Interval time, uint32_t row) {
    TRY(vec_cover(&layout->arena, &band->lanes, depth));
    Lane *lane = &band->lanes.items[depth];
    return vec_push(&layout->arena, lane,
                    (Piece){time.start, busy_before(lane, lane->count) + interval_length(time), row});
}

static bool keep_band(TimelineLayout *layout, Band band) {
    return band.lanes.count == 0 || vec_push(&layout->arena, &layout->bands, band);
}

static bool lay_out_steps(const Loop *loop, TimelineLayout *layout) {
    Band band = {.kind = BAND_STEPS, .track = NO_ROW};
    for (uint32_t i = 0; i < loop->steps.count; i++) TRY(add_piece(layout, &band, 0, loop->steps.items[i].time, i));
    return keep_band(layout, band);
}

static bool lay_out_budget(const Attribution *attribution, Interval loop, TimelineLayout *layout) {
    Band band = {.kind = BAND_BUDGET, .track = NO_ROW};
    const Intervals *sets = attribution->by_cause;
    size_t next[CAUSE_COUNT] = {0};
    while (true) {
        Cause first = CAUSE_COUNT;
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
            if (next[cause] < sets[cause].count &&
                (first == CAUSE_COUNT || sets[cause].items[next[cause]].start < sets[first].items[next[first]].start))
                first = cause;
        if (first == CAUSE_COUNT) return keep_band(layout, band);
        Interval time = interval_clip(sets[first].items[next[first]++], loop);
        if (interval_length(time)) TRY(add_piece(layout, &band, 0, time, first));
    }
}

// A span goes in the first free lane below the innermost span that holds it. So calls nest, and work that only
// overlaps takes turns.
static bool add_lanes(const Capture *capture, bool of_device_work, Band *band, TimelineLayout *layout) {
    const Track *track = &capture->tracks.items[band->track];
    const uint32_t *rows = track_rows(capture, track);
    int64_t ends[MOST_LANES] = {0};
    size_t first = band->lanes.count, below_last = first;
    for (size_t i = 0; i < track->count; i++) {
        if (is_device_work(span_kind(capture, rows[i])) != of_device_work) continue;
        Interval time = span_interval(capture, rows[i]);
        size_t depth = below_last;
        while (depth > first && ends[depth - 1] < max_i64(time.end, time.start + 1)) depth--;
        while (depth < band->lanes.count && ends[depth] > time.start) depth++;
        layout->lane_of_span[rows[i]] = (uint16_t)depth;
        if (depth == MOST_LANES) continue;
        ends[depth] = time.end;
        below_last = depth + 1;
        TRY(add_piece(layout, band, depth, time, rows[i]));
    }
    return true;
}

// A stream's work has lanes of its own, above the ranges and waits that go with it.
static bool lay_out_track(const Capture *capture, uint32_t index, TimelineLayout *layout) {
    Band band = {.kind = BAND_SPANS, .track = index};
    TRY(add_lanes(capture, true, &band, layout) && add_lanes(capture, false, &band, layout));
    layout->band_of_track[index] = (uint32_t)layout->bands.count;
    return keep_band(layout, band);
}

typedef struct {
    int64_t group, within;
    uint32_t track;
} TrackOrder;

static int compare_places(const void *left, const void *right) {
    const TrackOrder *a = left, *b = right;
    if (a->group != b->group) return COMPARE(a->group, b->group);
    return a->within != b->within ? COMPARE(a->within, b->within) : COMPARE(a->track, b->track);
}

// The stepping thread, then the devices, other threads and loader workers; the fullest of each first.
static bool lay_out_tracks(const Capture *capture, uint32_t stepping, TimelineLayout *layout) {
    TrackOrder *places = arena_new(&layout->arena, TrackOrder, capture->tracks.count);
    TRY(places);
    for (uint32_t i = 0; i < capture->tracks.count; i++) {
        const Track *track = &capture->tracks.items[i];
        int64_t group = i == stepping                 ? INT64_MIN
                        : track->kind == TRACK_DEVICE ? min_i64(max_i64(track->device, -1), INT32_MAX)
                                                      : INT64_MAX - (track->kind == TRACK_HOST);
        places[i] = (TrackOrder){group, -(int64_t)track->count, i};
    }
    qsort(places, capture->tracks.count, sizeof *places, compare_places);
    for (size_t i = 0; i < capture->tracks.count; i++) TRY(lay_out_track(capture, places[i].track, layout));
    return true;
}

bool lay_out_timeline(Analysis *analysis, TimelineLayout *layout) {
    const Capture *capture = analysis->capture;
    layout->band_of_track = arena_new(&layout->arena, uint32_t, capture->tracks.count);
    TRY(layout->band_of_track && (layout->lane_of_span = arena_new(&layout->arena, uint16_t, span_count(capture))));
    // A Python profile has a budget, but no order in time.
    if (capture->facts.is_system || span_count(capture) == 0) return lay_out_tracks(capture, NO_ROW, layout);
    const Attribution *attribution = attribute_time(analysis);
    return attribution && lay_out_steps(analysis->loop, layout) &&
           lay_out_budget(attribution, analysis->loop->time, layout) &&
           lay_out_tracks(capture, analysis->loop->track, layout);
}

size_t first_starting_at(const Lane *lane, size_t from, int64_t time) {
    size_t low = from, high = from;
    for (size_t step = 1; high < lane->count && lane->items[high].start < time; step *= 4) {
        low = high + 1;
        high = min_size(high + step, lane->count);
    }
    return FIRST_WHERE(at, low, high, lane->items[at].start >= time);
}

size_t typical_piece(const Lane *lane, size_t first, size_t end) {
    int64_t half = busy_before(lane, first) + (busy_before(lane, end) - busy_before(lane, first)) / 2;
    return FIRST_WHERE(at, first, end - 1, lane->items[at].busy >= half);
}
