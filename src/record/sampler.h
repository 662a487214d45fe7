// A source of system metrics is one file with one Sampler, and a line in monitor.c. A source that is missing gives
// no readings, never zeros.
#pragma once

#include "base/int_map.h"
#include "base/numbers.h"
#include "log/writer.h"

#include <stdatomic.h>
#include <sys/types.h>

// One sampling thread's tools and state.
typedef struct {
    Arena arena;
    LogWriter *log;
    atomic_int *last_series; // shared by the threads of one log
    const char *root;        // put before /proc and /sys; empty outside tests
    pid_t job;
    int64_t now;

    Buffer text;
    IntMap files, meter_of;
    VEC(int) descriptors;
    VEC(struct Meter) meters;
} Gauge;

typedef struct {
    bool may_block; // so it gets a thread apart from the others
    // `state` starts as NULL and is the sampler's own, in the gauge's arena.
    void (*sample)(Gauge *gauge, void **state);
    void (*close)(void *state); // may be NULL
} Sampler;

// The file's present text, valid until the next read; empty if it cannot be read. A kept file stays open.
Str read_kept(Gauge *gauge, const char *path);
Str read_once(Gauge *gauge, const char *format, ...) PRINTF_LIKE(2, 3);

// The integer after `key` at the start of a line, or UNKNOWN.
int64_t value_after(Str text, const char *key);
// Fills `values` from the words of `line`; UNKNOWN where one is missing or not an integer.
void read_integers(Str line, int64_t *values, size_t count);

typedef struct {
    const char *metric, *unit;
    Str device; // empty for the whole host
} Metric;

void log_level(Gauge *gauge, Metric metric, double value);
// Logs the change in `counter` each second, times `scale`. A counter that fell has been reset, and is passed over.
void log_rate(Gauge *gauge, Metric metric, int64_t counter, double scale);
// Logs the change in `part` as a percentage of the change in `whole`.
void log_percentage(Gauge *gauge, Metric metric, int64_t part, int64_t whole);

void gauge_free(Gauge *gauge);
