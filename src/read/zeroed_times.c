#include "read/zeroed_times.h"

// In a trace that counts from its own start, the other events are not so far from 0.
enum { LENGTHS_FROM_ZERO = 10 };

static bool has_time(const void *capture, uint32_t row) { return span_start(capture, row) != 0; }

bool drop_zeroed_spans(Builder *builder) {
    Capture *capture = builder->capture;
    Interval others = {INT64_MAX, -INT64_MAX};
    size_t zeroed = 0, of_host = 0;
    int64_t longest = 0;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (has_time(capture, row)) {
            others = (Interval){min_i64(others.start, span_start(capture, row)),
                                max_i64(others.end, span_end(capture, row))};
            continue;
        }
        zeroed++;
        of_host += !is_on_device(span_kind(capture, row));
        longest = max_i64(longest, span_duration(capture, row));
    }
    if (zeroed == 0 || zeroed == span_count(capture) ||
        others.start / LENGTHS_FROM_ZERO <= max_i64(interval_length(others), longest))
        return true;
    capture->facts.untimed_events += (int64_t)of_host;
    builder_keep_spans(builder, capture, has_time);
    return builder_warn(builder, "has %zu event%s whose time is 0; skipped", zeroed, zeroed == 1 ? "" : "s");
}
