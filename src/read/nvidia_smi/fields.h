// The columns of `nvidia-smi --query-gpu` and `dmon`, as the metrics that the recorder takes from the same driver.
#pragma once

#include "base/numbers.h"

typedef struct {
    const char *names; // separated by spaces
    const char *metric, *unit;
    double factor;
    uint64_t mask; // for a set of reasons: those that make the metric 100
    bool is_flag;  // anything above 0 makes it 100
} SmiField;

// "memory.used [MiB]" without its unit.
static inline Str smi_column_name(Str heading) { return str_take_word(&heading); }

// NULL for a column that is no metric.
const SmiField *smi_field(Str heading);
const SmiField *dmon_field(Str heading);

// The next metric that the same column gives, or NULL.
const SmiField *smi_next_field(const SmiField *field);

// [N/A], [Not Supported], a dash and the like.
bool smi_lacks_value(Str text);

// In the field's unit. NAN for anything but a number in nvidia-smi's unit.
double smi_value(const SmiField *field, Str text);

// "2026/01/05 10:00:00.123", or with dashes, as nanoseconds since 1970, as if it were UTC; UNKNOWN for anything else.
int64_t smi_time(Str text);
