#include "analyze/device/device_activity.h"

// The part of a span that counts as selected device work; empty for any other span.
static Interval selected_work(const Scope *scope, uint32_t row) {
    const Capture *capture = scope->capture;
    bool counts = is_device_work(span_kind(capture, row)) &&
                  (!is_bounded(scope->steps) || interval_holds(scope->steps_on_host, issue_time(capture, row)));
    return counts ? interval_clip(span_interval(capture, row), scope->time) : (Interval){0, 0};
}

static bool add_track(Scope *scope, const Track *track, DeviceActivity *device) {
    const Capture *capture = scope->capture;
    for (size_t i = 0; i < track->count; i++) {
        uint32_t row = track_rows(capture, track)[i];
        const Label *label = span_label(capture, row);
        Interval time = selected_work(scope, row);
        if (!interval_length(time)) {
            if (!is_device_work(label->kind) || !scope_has_span(scope, row)) continue;
            time = span_interval(capture, row); // work of no length still shows that the device is in use
        }
        device->extent = (Interval){min_i64(device->extent.start, time.start), max_i64(device->extent.end, time.end)};
        Intervals *set = label->kind != KIND_KERNEL       ? &device->copies
                         : label->role == ROLE_COLLECTIVE ? &device->communication
                                                          : &device->compute;
        TRY(intervals_add(scope->arena, set, time));
    }
    return true;
}

bool find_device_activity(Scope *scope, DeviceActivities *devices) {
    const Capture *capture = scope->capture;
    Arena *arena = scope->arena;
    *devices = (DeviceActivities){0};
    for (size_t i = 0; i < capture->tracks.count; i++) {
        const Track *track = &capture->tracks.items[i];
        if (track->kind != TRACK_DEVICE) continue;
        size_t index = 0;
        while (index < devices->count && devices->items[index].id != track->device) index++;
        if (index == devices->count)
            TRY(vec_push(arena, devices, (DeviceActivity){.id = track->device, .extent = {INT64_MAX, -INT64_MAX}}));
        TRY(add_track(scope, track, &devices->items[index]));
    }
    size_t used = 0;
    for (size_t i = 0; i < devices->count; i++) {
        DeviceActivity *device = &devices->items[i];
        if (device->extent.start > device->extent.end) continue;
        TRY(intervals_normalize(arena, &device->compute) && intervals_normalize(arena, &device->communication) &&
            intervals_normalize(arena, &device->copies) &&
            intervals_union(arena, &device->communication, &device->copies, &device->busy) &&
            intervals_union(arena, &device->compute, &device->busy, &device->busy));
        devices->items[used++] = *device;
    }
    devices->count = used;
    return true;
}
