#include "read/run/device_marks.h"

#include <inttypes.h>
#include <stdio.h>

enum { DEVICE, LABEL, PHASE_LENGTH, ELAPSED, PENDING, DONE };

// The two clocks drift by some parts in a million. Letting the lag shrink by this much keeps drift from piling up.
enum { DRIFT_DIVISOR = 50000 };

// More than finish between two polls. The last length alone would swing between far too long and nothing.
enum { REMEMBERED_CALLS = 32 };

bool add_device_mark(Builder *builder, DeviceClock *clock, const Record *mark, uint32_t phase) {
    const int64_t *fields = mark->fields;
    for (size_t i = 0; i <= DONE; i++)
        if (fields[i] < -1 || fields[i] > LONGEST_TIME) return true;
    bool continues = clock->is_started && fields[ELAPSED] >= 0;
    int64_t free_at = continues ? clock->recorded_at + clock->lag : -INT64_MAX,
            passed = mark->time - clock->recorded_at;
    int64_t lag = continues ? clock->lag + fields[ELAPSED] - passed - passed / DRIFT_DIVISOR : 0;
    // The agent saw it still pending at one time and done at another.
    lag = max_i64(min_i64(max_i64(lag, fields[PENDING]), fields[DONE]), 0);
    clock->is_started = true;
    clock->recorded_at = mark->time;
    clock->lag = lag;
    if (phase == NO_ROW) return true;

    int64_t issued = mark->time - fields[PHASE_LENGTH], start = max_i64(issued, free_at);
    SpanRow span = {.start = start, .duration = mark->time + lag - start, .correlation = issued};
    Label label = builder->capture->labels.items[phase];
    label.kind = KIND_DEVICE_PHASE;
    // Collectives are matched across ranks by their arguments and their order, so none may go missing.
    if (label.role == ROLE_COLLECTIVE)
        span.duration = max_i64(span.duration, 1);
    else
        label.args = 0;
    char device[24];
    snprintf(device, sizeof device, "%" PRId64, fields[DEVICE]);
    return span.duration <= 0 ||
           (builder_label(builder, label, &span.label) &&
            builder_track(builder, str(device), STR("device"), &span.track) && builder_span(builder, span));
}

bool add_dispatch(Builder *builder, DeviceClock *clock, const Record *dispatch, uint32_t call) {
    int64_t pending = dispatch->fields[1], done = dispatch->fields[2];
    if (done == -1) done = LONGEST_TIME; // the recording ended first
    if (call == NO_ROW || pending < 0 || done < pending || done > LONGEST_TIME) return true;
    TRY(vec_cover(&builder->scratch, &clock->usual_lengths, call));
    UsualLength *usual = &clock->usual_lengths.items[call];
    // With nothing queued before it, the bounds are those of this call alone, and overrule slower calls before it.
    if (clock->dispatches_seen_done_at <= dispatch->time) usual->mean = min_i64(usual->mean, done);
    clock->dispatches_seen_done_at = dispatch->time + done;
    int64_t start = max_i64(dispatch->time, clock->dispatches_done_at);
    int64_t end = min_i64(max_i64(start + usual->mean, dispatch->time + pending), dispatch->time + done);
    // A first call also loads its program. Where polls are rare, nothing would soon correct so long a guess.
    usual->calls = min_i64(usual->calls + 1, REMEMBERED_CALLS);
    if (usual->calls > 1) usual->mean += (max_i64(end - start, 0) - usual->mean) / usual->calls;
    if (end <= start) return true;
    clock->dispatches_done_at = end;
    SpanRow span = {.start = start, .duration = end - start, .correlation = dispatch->time};
    Label label = builder->capture->labels.items[call];
    label.kind = KIND_DEVICE_PHASE;
    label.role = ROLE_DEFERRED;
    label.args = 0;
    return builder_label(builder, label, &span.label) && builder_track(builder, STR("0"), STR("device"), &span.track) &&
           builder_span(builder, span);
}
