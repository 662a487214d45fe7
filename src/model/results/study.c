#include "model/results/study.h"
#include "base/mirror_paths.h"

#define MOST_WATTS 1e6

bool study_warn(Study *study, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *warning = text_vformat(&study->arena, format, arguments);
    va_end(arguments);
    if (warning) show_uris(warning);
    return warning && vec_push(&study->arena, &study->warnings, warning);
}

static int compare_data(const void *left, const void *right) {
    const Datum *a = left, *b = right;
    if (a->time != b->time) return COMPARE(a->time, b->time);
    return a->step != b->step ? COMPARE(a->step, b->step) : COMPARE(a->value, b->value);
}

size_t clean_data(Data *data, double most) {
    size_t valid = 0, distinct = 0;
    for (size_t i = 0; i < data->count; i++)
        if (data->items[i].value >= 0 && data->items[i].value <= most) data->items[valid++] = data->items[i];
    size_t invalid = data->count - valid;
    data->count = valid;
    vec_sort(data, compare_data);
    for (size_t i = 0; i < valid; i++)
        if (!distinct || compare_data(&data->items[distinct - 1], &data->items[i]))
            data->items[distinct++] = data->items[i];
    data->count = distinct;
    return invalid;
}

static double sum_within(const Data *data, const Intervals *window, double *count) {
    double sum = 0;
    for (size_t i = 0; i < data->count; i++) {
        if (window && !intervals_hold(window, data->items[i].time)) continue;
        sum += data->items[i].value;
        ++*count;
    }
    return sum;
}

bool add_gpu_log(GpuUse *use, GpuLog *log, const Intervals *window, double tick) {
    clean_data(&log->watts, MOST_WATTS);
    clean_data(&log->percent, 100);
    use->utilization_sum += sum_within(&log->percent, window, &use->utilization_count) / 100;
    double joules = 0, seconds = 0, samples = 0;
    for (size_t i = 1; i < log->watts.count; i++) {
        Datum before = log->watts.items[i - 1], after = log->watts.items[i];
        Interval between = {before.time, after.time};
        double length = tick * (double)(window ? intervals_length_within(window, between) : interval_length(between));
        joules += length * (before.value + after.value) / 2;
        seconds += length;
    }
    double sum = sum_within(&log->watts, window, &samples);
    if (seconds == 0 && samples == 0) return false;
    use->joules += joules;
    use->watts += seconds > 0 ? joules / seconds : sum / samples;
    return true;
}
