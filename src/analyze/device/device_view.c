#include "analyze/core/all_views.h"
#include "analyze/device/device_activity.h"

enum { SPAN = 2, BUSY, IDLE, UTILIZATION };

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"device", UNIT_ID, FOLD_KEY, "its number in that process"},
    {"span_ns", UNIT_DURATION, FOLD_SUM, "from the start of its first work to the end of its last"},
    {"busy_ns", UNIT_DURATION, FOLD_SUM, "the union of its kernels, copies and memsets"},
    {"idle_ns", UNIT_DURATION, FOLD_SUM, "the rest of the span"},
    {"utilization", UNIT_SHARE, FOLD_FIRST, "busy time over the span"},
    {"compute_ns", UNIT_DURATION, FOLD_SUM, "the union of its kernels other than collectives"},
    {"communication_ns", UNIT_DURATION, FOLD_SUM, "the union of its collective kernels"},
    {"overlap_ns", UNIT_DURATION, FOLD_SUM, "the time in which both ran"},
    {"copy_ns", UNIT_DURATION, FOLD_SUM, "the union of its copies and memsets"},
    {"name", UNIT_TEXT, FOLD_FIRST, "the model"},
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
                          .help = "each device: busy, idle, compute, communication and their overlap",
                          VIEW_COLUMNS(columns),
                          .order = "rank device",
                          .map = map,
                          .finish = finish,
                          .empty = NEEDS_DEVICE_TRACE};
