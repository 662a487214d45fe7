#include "analyze/core/all_views.h"
#include "analyze/device/device_activity.h"

enum { SPAN = 2, BUSY, IDLE, UTILIZATION };

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"device", UNIT_ID, FOLD_KEY, "the GPU's number in that process"},
    {"span_ns", UNIT_DURATION, FOLD_SUM, "from the start of its first kernel or copy to the end of its last"},
    {"busy_ns", UNIT_DURATION, FOLD_SUM, "the time in which any kernel, copy or memset ran"},
    {"idle_ns", UNIT_DURATION, FOLD_SUM, "span_ns minus busy_ns"},
    {"utilization", UNIT_SHARE, FOLD_FIRST, "busy_ns divided by span_ns"},
    {"compute_ns", UNIT_DURATION, FOLD_SUM, "the time in which any kernel other than a collective ran"},
    {"communication_ns", UNIT_DURATION, FOLD_SUM, "the time in which a collective's kernel ran, such as an all-reduce"},
    {"overlap_ns", UNIT_DURATION, FOLD_SUM, "the time in which communication and compute overlapped"},
    {"copy_ns", UNIT_DURATION, FOLD_SUM, "the time in which any copy or memset ran"},
    {"name", UNIT_TEXT, FOLD_FIRST, "the GPU's model"},
};

static bool map(Scope *scope, Table *rows) {
    DeviceActivities devices;
    TRY(find_device_activity(scope, &devices));
    for (size_t i = 0; i < devices.count; i++) {
        const DeviceActivity *device = &devices.items[i];
        const Device *properties = capture_device(scope->capture, device->id);
        Intervals overlap;
        int64_t span = interval_length(device->extent), busy = intervals_length(&device->busy);
        TRY(intervals_intersect(scope->arena, &device->compute, &device->communication, &overlap) &&
            table_add(rows, scope_rank(scope), integer(device->id), integer(span), integer(busy), integer(span - busy),
                      NO_VALUE, integer(intervals_length(&device->compute)),
                      integer(intervals_length(&device->communication)), integer(intervals_length(&overlap)),
                      integer(intervals_length(&device->copies)),
                      properties ? scope_text(scope, properties->name) : NO_VALUE));
    }
    return true;
}

static bool finish(Table *rows) {
    for (size_t row = 0; row < rows->row_count; row++)
        table_set_number(rows, row, UTILIZATION, ratio(table_integer(rows, row, BUSY), table_integer(rows, row, SPAN)));
    return true;
}

const View device_view = {.name = "device",
                          .help = "each GPU's busy and idle time, and the overlap of compute and communication",
                          VIEW_COLUMNS(columns),
                          .order = "rank device",
                          .map = map,
                          .finish = finish,
                          .empty = NEEDS_DEVICE_TRACE};
