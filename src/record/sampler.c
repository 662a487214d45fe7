#include "record/sampler.h"

#include "base/files.h"
#include "base/hash.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

typedef struct Meter {
    int series; // 0 until its first reading
    int64_t part, whole;
} Meter;

static int open_under_root(const Gauge *gauge, const char *path) {
    char full[PATH_MAX];
    snprintf(full, sizeof full, "%s%s", gauge->root, path);
    return open(full, O_RDONLY | O_CLOEXEC);
}

static Str read_text(Gauge *gauge, int fd) {
    return fd >= 0 && read_descriptor(&gauge->arena, fd, &gauge->text) ? buffer_str(&gauge->text) : STR("");
}

Str read_kept(Gauge *gauge, const char *path) {
    int64_t key = (int64_t)hash_bytes(path, strlen(path));
    uint32_t index = int_map_get(&gauge->files, key);
    if (index == NO_ROW) {
        index = (uint32_t)gauge->descriptors.count;
        if (!vec_reserve(&gauge->arena, &gauge->descriptors, (size_t)index + 1) ||
            !int_map_put(&gauge->arena, &gauge->files, key, index))
            return STR("");
        gauge->descriptors.items[gauge->descriptors.count++] = open_under_root(gauge, path);
    }
    return read_text(gauge, gauge->descriptors.items[index]);
}

Str read_once(Gauge *gauge, const char *format, ...) {
    char path[PATH_MAX / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    int fd = open_under_root(gauge, path);
    Str text = read_text(gauge, fd);
    if (fd >= 0) close(fd);
    return text;
}

int64_t value_after(Str text, const char *key) {
    while (text.length) {
        Str line = str_take(&text, '\n');
        if (str_is(str_take_word(&line), key)) return parse_integer(str_take_word(&line));
    }
    return UNKNOWN;
}

void read_integers(Str line, int64_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] = parse_integer(str_take_word(&line));
}

static Meter *find_meter(Gauge *gauge, Metric metric) {
    int64_t key = (int64_t)(hash_bytes(metric.metric, strlen(metric.metric)) +
                            3 * hash_bytes(metric.device.data, metric.device.length));
    uint32_t index = int_map_get(&gauge->meter_of, key);
    if (index != NO_ROW) return &gauge->meters.items[index];
    bool added = vec_push(&gauge->arena, &gauge->meters, (Meter){.part = UNKNOWN}) &&
                 int_map_put(&gauge->arena, &gauge->meter_of, key, (uint32_t)gauge->meters.count - 1);
    return added ? &vec_last(&gauge->meters) : NULL;
}

static void log_reading(Gauge *gauge, Meter *meter, Metric metric, double value) {
    if (!meter || !(fabs(value) < 9e15)) return;
    if (!meter->series) {
        char names[256];
        int length = snprintf(names, sizeof names, "%.60s%c%.*s%c%.30s", metric.metric, 0,
                              (int)min_size(metric.device.length, 120), metric.device.length ? metric.device.data : "",
                              0, metric.unit);
        meter->series = ++*gauge->last_series;
        log_write(gauge->log,
                  &(Record){RECORD_SERIES, gauge->now, FIELDS(meter->series), .text = {names, (size_t)length}});
    }
    log_write(gauge->log, &(Record){RECORD_READING, gauge->now, FIELDS(meter->series, llround(value * 1000))});
}

void log_level(Gauge *gauge, Metric metric, double value) {
    log_reading(gauge, find_meter(gauge, metric), metric, value);
}

static void log_change(Gauge *gauge, Metric metric, int64_t part, int64_t whole, double scale, double most) {
    Meter *meter = part < 0 || whole < 0 ? NULL : find_meter(gauge, metric);
    if (!meter || (meter->part != UNKNOWN && whole == meter->whole)) return;
    if (meter->part != UNKNOWN && part >= meter->part && whole > meter->whole)
        log_reading(gauge, meter, metric,
                    fmin(scale * (double)(part - meter->part) / (double)(whole - meter->whole), most));
    meter->part = part;
    meter->whole = whole;
}

void log_rate(Gauge *gauge, Metric metric, int64_t counter, double scale) {
    log_change(gauge, metric, counter, gauge->now, scale * 1e9, INFINITY);
}

void log_percentage(Gauge *gauge, Metric metric, int64_t part, int64_t whole) {
    log_change(gauge, metric, part, whole, 100, 100);
}

void gauge_free(Gauge *gauge) {
    for (size_t i = 0; i < gauge->descriptors.count; i++)
        if (gauge->descriptors.items[i] >= 0) close(gauge->descriptors.items[i]);
    arena_free(&gauge->arena);
}
