#include "analyze/steps/callbacks.h"

#include "base/clock.h"

bool steps_from_callbacks(Analysis *analysis, Steps *steps) {
    const Capture *capture = analysis->capture;
    int64_t start = UNKNOWN;
    for (size_t i = 0; i < capture->callbacks.count; i++) {
        const Callback *callback = &capture->callbacks.items[i];
        if (callback->steps == 0) {
            if (steps->count == 0) start = callback->time;
            continue;
        }
        // A loop that does not say when it begins is taken to begin with its first phase.
        const U32Vec *forwards = &analysis->by_role[ROLE_FORWARD];
        if (start == UNKNOWN && forwards->count) start = span_start(capture, forwards->items[0]);
        if (start == UNKNOWN || start > callback->time) start = callback->time;
        TRY(vec_push(&analysis->arena, steps,
                     (Step){.time = {start, callback->time},
                            .number = callback->number,
                            .epoch = callback->epoch,
                            .steps_in_call = callback->steps,
                            .marker_ns = UNKNOWN,
                            .samples = callback->samples}));
        start = callback->time;
    }
    return true;
}

// The first parts get what is left over, as it is an epoch's last batch that is short.
static int64_t part_of(int64_t whole, int64_t index, int64_t count) {
    return whole == UNKNOWN ? UNKNOWN : whole / count + (index < whole % count);
}

bool split_calls(Analysis *analysis, Loop *loop) {
    if (analysis->capture->callbacks.count == 0) return true;
    Steps rows = {0};
    for (size_t i = 0; i < loop->steps.count; i++) {
        const Step *call = &loop->steps.items[i];
        int64_t length = interval_length(call->time),
                count = max_i64(min_i64(call->steps_in_call, length / MICROSECOND), 1);
        Step step = *call;
        step.time.end = call->time.start;
        int64_t on_host = step_on_host(call).start;
        for (int64_t index = 0; index < count; index++, step.number++) {
            step.time = (Interval){step.time.end, step.time.end + part_of(length, index, count)};
            step.start_lag = step.time.start - on_host;
            on_host += part_of(interval_length(step_on_host(call)), index, count);
            step.end_lag = step.time.end - on_host;
            step.samples = part_of(call->samples, index, count);
            step.tokens = part_of(call->tokens, index, count);
            step.masked_tokens = part_of(call->masked_tokens, index, count);
            step.padding = part_of(call->padding, index, count);
            TRY(vec_push(&analysis->arena, &rows, step));
        }
    }
    arena_release(&analysis->arena, loop->steps.items);
    loop->steps = rows;
    return true;
}
