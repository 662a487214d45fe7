#include "analyze/memory/allocator.h"

bool list_allocator_levels(Arena *arena, const Capture *capture, Interval window, AllocatorLevels *levels) {
    for (size_t i = 0; i < capture->readings.count; i++) {
        const Reading *reading = &capture->readings.items[i];
        const Series *series = &capture->series.items[reading->series];
        Str metric = capture_text(capture, series->metric), name = capture_text(capture, series->device);
        if (!str_starts(metric, "allocator_") || !str_starts(name, "gpu") || !interval_holds(window, reading->time))
            continue;
        int64_t device = parse_integer(str_skip(name, strlen("gpu")));
        if (device < 0 || device > INT32_MAX || !(reading->value >= 0 && reading->value < 1e18)) continue;
        // One reading gives all three, at one time.
        if (levels->count == 0 || vec_last(levels).time != reading->time)
            TRY(vec_push(arena, levels, (AllocatorLevel){reading->time, UNKNOWN, UNKNOWN, UNKNOWN, (int32_t)device}));
        if (str_is(metric, "allocator_allocated")) vec_last(levels).allocated = (int64_t)reading->value;
        if (str_is(metric, "allocator_reserved")) vec_last(levels).reserved = (int64_t)reading->value;
        if (str_is(metric, "allocator_peak")) vec_last(levels).peak = (int64_t)reading->value;
    }
    return true;
}
