#include "analyze/core/all_views.h"
#include "base/clock.h"

// A shorter gap between work that was already queued is the device's own turn-around.
#define TURNAROUND (30 * MICROSECOND)

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_FIRST, "the training process"},
    {"capture", UNIT_ID, FOLD_FIRST, "which of the rank's profiled windows, from 0"},
    {"device", UNIT_ID, FOLD_FIRST, "the GPU's number in that process"},
    {"stream", UNIT_ID, FOLD_FIRST, "the driver's number for it"},
    {"events", UNIT_COUNT, FOLD_FIRST, "kernels, copies and memsets"},
    {"busy_ns", UNIT_DURATION, FOLD_FIRST, "the time in which any of them ran"},
    {"host_wait_ns", UNIT_DURATION, FOLD_FIRST, "idle time in which the CPU had not yet launched the next work"},
    {"kernel_wait_ns", UNIT_DURATION, FOLD_FIRST,
     "idle time between work that was already launched, in gaps under 30 µs"},
    {"other_wait_ns", UNIT_DURATION, FOLD_FIRST, "all other idle time, mostly waits for other streams"},
    {"launch_delay_p50_ns", UNIT_DURATION, FOLD_FIRST,
     "the median time from the end of a launch to the start of its work"},
    {"launch_delay_max_ns", UNIT_DURATION, FOLD_FIRST, "the longest such time"},
    {"queue_mean", UNIT_REAL, FOLD_FIRST, "how many kernels and copies were launched and not yet started, on average"},
    {"queue_max", UNIT_COUNT, FOLD_FIRST, "the longest that this queue got"},
    {"overlapping", UNIT_COUNT, FOLD_FIRST, "events that began before earlier ones had ended"},
    {"unlaunched", UNIT_COUNT, FOLD_FIRST, "events whose launch is not in the trace"},
};

typedef struct {
    int64_t events, busy, host_wait, kernel_wait, other_wait, overlapping, busy_until;
    I64Vec launches, starts, delays; // of the events that have a launch
} Stream;

static bool add_event(Scope *scope, Stream *stream, uint32_t row) {
    const Capture *capture = scope->capture;
    Interval time = span_interval(capture, row);
    uint32_t launch = span_launch(capture, row);
    if (stream->events++ == 0) stream->busy_until = time.start;
    int64_t gap = time.start - stream->busy_until;
    if (gap < 0)
        stream->overlapping++;
    else if (launch != NO_ROW && span_start(capture, launch) > stream->busy_until)
        stream->host_wait += gap;
    else if (gap < TURNAROUND)
        stream->kernel_wait += gap;
    else
        stream->other_wait += gap;
    stream->busy += interval_length((Interval){max_i64(time.start, stream->busy_until), time.end});
    stream->busy_until = max_i64(stream->busy_until, time.end);
    // A device clock that has drifted can put work before its launch.
    return launch == NO_ROW ||
           (vec_push(scope->arena, &stream->launches, min_i64(span_start(capture, launch), time.start)) &&
            vec_push(scope->arena, &stream->starts, time.start) &&
            vec_push(scope->arena, &stream->delays, max_i64(time.start - span_end(capture, launch), 0)));
}

static void measure_queue(Stream *stream, Value *mean, Value *longest) {
    *mean = *longest = NO_VALUE;
    if (stream->launches.count == 0) return;
    vec_sort(&stream->launches, compare_i64);
    double queued = 0;
    size_t started = 0, most = 0;
    for (size_t i = 0; i < stream->launches.count; i++) {
        queued += (double)(stream->starts.items[i] - stream->launches.items[i]);
        while (started < i && stream->starts.items[started] <= stream->launches.items[i]) started++;
        if (i + 1 - started > most) most = i + 1 - started;
    }
    *mean = real(queued / (double)(stream->busy_until - stream->launches.items[0]));
    *longest = count_of(most);
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    for (size_t i = 0; i < capture->tracks.count; i++) {
        const Track *track = &capture->tracks.items[i];
        Stream stream = {0};
        for (size_t j = 0; j < track->count && track->kind == TRACK_DEVICE; j++) {
            uint32_t row = track_rows(capture, track)[j];
            if (is_device_work(span_kind(capture, row)) && scope_has_span(scope, row))
                TRY(add_event(scope, &stream, row));
        }
        if (stream.events == 0) continue;
        Value queue_mean, queue_max, delay = integer(median_i64(stream.delays.items, stream.delays.count));
        measure_queue(&stream, &queue_mean, &queue_max);
        TRY(table_add(rows, scope_rank(scope), integer(scope->analysis->number), integer(track->device),
                      integer(track->stream), integer(stream.events), integer(stream.busy), integer(stream.host_wait),
                      integer(stream.kernel_wait), integer(stream.other_wait), delay,
                      stream.delays.count ? integer(vec_last(&stream.delays)) : NO_VALUE, queue_mean, queue_max,
                      integer(stream.overlapping), integer(stream.events - (int64_t)stream.delays.count)));
    }
    return true;
}

const View streams_view = {.name = "streams",
                           .help = "each GPU stream's idle gaps, launch delay and queue length",
                           VIEW_COLUMNS(columns),
                           .order = "rank capture device stream",
                           .map = map,
                           .empty = NEEDS_DEVICE_TRACE};
