#include "analyze/budget/attribution.h"
#include "analyze/core/all_views.h"
#include "analyze/device/device_activity.h"

enum { RANK, TIME = 3, SHARE };

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"device", UNIT_ID, FOLD_KEY, "the GPU's number in that process"},
    {"cause", UNIT_TEXT, FOLD_KEY, "what the CPU, or another GPU, was doing meanwhile, as a cause of the budget"},
    {"time_ns", UNIT_DURATION, FOLD_SUM,
     "the idle time with this cause; a GPU's rows add up to its idle_ns in `device`"},
    {"share", UNIT_SHARE, FOLD_FIRST, "of the idle time of the rank's GPUs"},
};

static bool map(Scope *scope, Table *rows) {
    const Attribution *attribution = attribute_time(scope->analysis);
    DeviceActivities devices;
    TRY(attribution && find_device_activity(scope, &devices));
    for (size_t i = 0; i < devices.count; i++) {
        DeviceActivity *device = &devices.items[i];
        Intervals idle, explained;
        TRY(intervals_subtract(scope->arena, &(Intervals){&device->extent, 1, 1}, &device->busy, &idle));
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
            TRY(intervals_intersect(scope->arena, &idle, &attribution->by_cause[cause], &explained));
            if (explained.count)
                TRY(table_add(rows, scope_rank(scope), integer(device->id), word(cause_name(cause)),
                              integer(intervals_length(&explained))));
        }
    }
    return true;
}

static bool finish(Table *rows) {
    table_share(rows, SHARE, TIME, RANK);
    return true;
}

const View idle_view = {.name = "idle",
                        .help = "why each GPU was idle",
                        VIEW_COLUMNS(columns),
                        .order = "rank device -time_ns cause",
                        .map = map,
                        .finish = finish,
                        .empty = NEEDS_DEVICE_TRACE};
