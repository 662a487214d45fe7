#include "analyze/steps/programs.h"

#include "base/search.h"

static bool is_issued_work(const Capture *capture, uint32_t row) {
    return span_launch(capture, row) != NO_ROW ? is_device_work(span_kind(capture, row))
                                               : span_role(capture, row) == ROLE_DEFERRED;
}

// How many of `calls` start at `time` or before.
static size_t calls_by(const Capture *capture, const U32Vec *calls, int64_t time) {
    return FIRST_WHERE(at, 0, calls->count, span_start(capture, calls->items[at]) > time);
}

bool find_main_program(Analysis *analysis, const Loop *loop, U32Vec *calls) {
    const Capture *capture = analysis->capture;
    const Track *track = &capture->tracks.items[loop->track];
    U32Vec outermost = {0};
    for (size_t i = 0; i < track->count; i++) {
        uint32_t row = track_rows(capture, track)[i];
        if (!is_program(span_role(capture, row)) || intervals_hold(&loop->evaluation, span_start(capture, row)))
            continue;
        bool is_nested = outermost.count && span_start(capture, row) < span_end(capture, vec_last(&outermost));
        if (!is_nested) TRY(vec_push(&analysis->arena, &outermost, row));
    }
    if (outermost.count == 0) return true;
    struct Total {
        int64_t calls, time;
    } *by_name = arena_new(&analysis->arena, struct Total, interner_count(&capture->strings)), *best = NULL;
    TRY(by_name);
    for (uint32_t row = 0; row < span_count(capture); row++) {
        size_t before = is_issued_work(capture, row) ? calls_by(capture, &outermost, issue_time(capture, row)) : 0;
        if (before == 0) continue;
        struct Total *total = &by_name[span_label(capture, outermost.items[before - 1])->name];
        total->time = add_capped(total->time, span_duration(capture, row));
    }
    for (size_t i = 0; i < outermost.count; i++) {
        struct Total *total = &by_name[span_label(capture, outermost.items[i])->name];
        total->time = add_capped(total->time, span_duration(capture, outermost.items[i]));
        if (++total->calls >= 2 && (!best || total->time > best->time)) best = total;
    }
    for (size_t i = 0; i < outermost.count; i++)
        if (&by_name[span_label(capture, outermost.items[i])->name] == best)
            TRY(vec_push(&analysis->arena, calls, outermost.items[i]));
    return true;
}

bool follow_work(Analysis *analysis, Steps *steps) {
    const Capture *capture = analysis->capture;
    if (analysis->by_role[ROLE_PROGRAM].count == 0) return true;
    int64_t *ends = arena_new(&analysis->arena, int64_t, steps->count);
    TRY(ends);
    for (size_t i = 0; i < steps->count; i++) ends[i] = steps->items[i].time.end;
    const Loop searched = {.steps = *steps};
    bool any_work = false;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        const Step *step = is_issued_work(capture, row) ? step_at(&searched, issue_time(capture, row)) : NULL;
        if (step) ends[step - steps->items] = max_i64(ends[step - steps->items], span_end(capture, row));
        any_work |= step != NULL;
    }
    int64_t done = steps->items[0].time.start;
    for (size_t i = 0; i < steps->count && any_work; i++) {
        steps->items[i].work_ns = max_i64(ends[i] - done, 0);
        done = max_i64(done, ends[i]);
    }
    vec_last(steps).time.end = max_i64(vec_last(steps).time.end, done);
    return true;
}
