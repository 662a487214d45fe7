#include "analyze/device/syncs.h"

#include "analyze/budget/attribution.h"

static bool add_call(Scope *scope, uint32_t row, Syncs *syncs) {
    return !scope_has_span(scope, row) ||
           vec_push(scope->arena, syncs, (Sync){.time = span_interval(scope->capture, row), .row = row});
}

static bool find_calls(Scope *scope, Syncs *syncs) {
    const Capture *capture = scope->capture;
    const U32Vec *by_role = scope->analysis->by_role;
    for (size_t i = 0; i < by_role[ROLE_SYNC].count; i++) TRY(add_call(scope, by_role[ROLE_SYNC].items[i], syncs));
    for (size_t i = 0; i < by_role[ROLE_TRANSFER].count; i++) {
        uint32_t copy = by_role[ROLE_TRANSFER].items[i], call = span_launch(capture, copy);
        if (call != NO_ROW && span_role(capture, call) == ROLE_COPY_CALL &&
            span_end(capture, copy) <= span_end(capture, call) && span_traits(capture, copy)->direction == COPY_TO_HOST)
            TRY(add_call(scope, call, syncs));
    }
    return true;
}

static bool is_in_driver(const Capture *capture, const Sample *sample) {
    if (sample->stack == NO_ROW) return false;
    // A wait that sleeps shows no driver's code.
    return sample->state == STATE_DRIVER ||
           (sample->state == STATE_WAITING &&
            str_is(capture_text(capture, stack_frame(capture, sample->stack)->function), "synchronize"));
}

// Inside a phase the driver also launches, and device events do not show what idling follows. So only samples between
// phases count, taken while the device worked.
static bool find_samples(Scope *scope, Syncs *syncs) {
    const Capture *capture = scope->capture;
    const Loop *loop = scope->analysis->loop;
    Intervals phases = {0};
    TRY(add_spans(scope->arena, capture, &loop->phases, NO_ROW, &phases) && intervals_normalize(scope->arena, &phases));
    for (size_t i = 0; i < capture->samples.count; i++) {
        const Sample *sample = &capture->samples.items[i];
        if (sample->track != loop->track || scope->analysis->attribution->sample_causes[i] != CAUSE_COUNT ||
            !interval_holds(scope_window(scope), sample->time) || !is_in_driver(capture, sample) ||
            intervals_hold(&phases, sample->time))
            continue;
        Interval time = {sample->time - min_i64(max_i64(sample->weight, 0), LONGEST_TIME), sample->time};
        TRY(vec_push(scope->arena, syncs, (Sync){.time = time, .row = NO_ROW, .stack = sample->stack}));
    }
    return true;
}

static int64_t idle_within(const Attribution *attribution, Interval time) {
    static const Cause causes[] = {CAUSE_GC, CAUSE_INPUT, CAUSE_LAUNCH, CAUSE_HOST, CAUSE_ALLOCATOR};
    int64_t idle = 0;
    for (size_t i = 0; i < COUNT_OF(causes) && interval_length(time); i++)
        idle += intervals_length_within(&attribution->by_cause[causes[i]], time);
    return idle;
}

// Replays the stepping thread with no waits. Each puts it that far ahead of the device, and it spends the lead on the
// time in which the device would have idled. The device's queue is taken to hold no more than the step under way.
static void replay(const Scope *scope, Interval selected, Syncs *syncs) {
    const Loop *loop = scope->analysis->loop;
    const Attribution *attribution = scope->analysis->attribution;
    Sync *last = NULL;
    int64_t lead = 0;
    for (size_t i = 0; i <= syncs->count; i++) {
        Sync *sync = i < syncs->count ? &syncs->items[i] : NULL;
        if (sync && sync->row != NO_ROW && span_track(scope->capture, sync->row) != loop->track) continue;
        if (last) {
            Interval until_next = {last->time.end, !sync                 ? INT64_MAX
                                                   : sync->row == NO_ROW ? sync->time.end
                                                                         : sync->time.start};
            last->idle = min_i64(lead, idle_within(attribution, interval_clip(until_next, selected)));
            lead -= last->idle;
        }
        if (!sync) break;
        sync->lead = interval_length(sync->time) - (sync->row == NO_ROW ? 0 : idle_within(attribution, sync->time));
        const Step *step = step_at(loop, sync->time.end);
        lead = max_i64(sync->lead, min_i64(add_capped(lead, sync->lead), step ? interval_length(step->time) : 0));
        last = sync;
    }
}

static int compare_ends(const void *left, const void *right) {
    const Sync *a = left, *b = right;
    return a->time.end != b->time.end ? COMPARE(a->time.end, b->time.end) : COMPARE(a->row, b->row);
}

bool find_syncs(Scope *scope, Syncs *syncs) {
    *syncs = (Syncs){0};
    Interval selected;
    TRY(attribute_time(scope->analysis) && scope_loop(scope, &selected) && find_calls(scope, syncs));
    if (scope->analysis->attribution->basis == BASIS_HOST) return true;
    TRY(syncs->count || find_samples(scope, syncs));
    vec_sort(syncs, compare_ends);
    replay(scope, selected, syncs);
    return true;
}
