#include "rules/core/readings.h"

static bool is_beside(Row row, Row other, const char *metric) {
    return row_is(other, "metric", metric) && str_equal(row_text(row, "device"), row_text(other, "device")) &&
           str_equal(row_text(row, "host"), row_text(other, "host"));
}

// A series' rows are adjacent, in the order of their phases.
static bool sums_up_training(Row row, const char *metric) {
    if (row_text(row, "phase").length) return row_is(row, "phase", "train");
    for (Row before = row; before.index-- > 0 && is_beside(row, before, metric);)
        if (row_is(before, "phase", "train")) return false;
    return true;
}

Row next_reading(Row row, const char *metric) {
    while (row_exists(row) &&
           !(row_is(row, "metric", metric) && row_integer(row, "_is_own_gpu") != 0 && sums_up_training(row, metric)))
        row.index++;
    return row;
}

Row reading_beside(Row row, const char *metric) {
    Row other = {row.table, 0};
    while (row_exists(other) && !(is_beside(row, other, metric) && sums_up_training(other, metric))) other.index++;
    return other;
}

static Row highest_by(const RuleContext *context, Str host, const char *metric, const char *column) {
    Row highest = {whole(context, "system_by_phase"), SIZE_MAX};
    EACH_READING(row, context, metric) {
        if ((!host.length || str_equal(host, row_text(row, "host"))) && !isnan(row_real(row, column)) &&
            !(row_real(row, column) <= row_real(highest, column)))
            highest = row;
    }
    return highest;
}

Row highest_reading(const RuleContext *context, Str host, const char *metric) {
    return highest_by(context, host, metric, "mean");
}

Row highest_steady_reading(const RuleContext *context, Str host, const char *metric) {
    return highest_by(context, host, metric, "_steady_mean");
}

double peak_beside(Row row, const char *metric) {
    double peak = NAN;
    EACH_ROW(other, row.table) {
        if (is_beside(row, other, metric)) peak = fmax(peak, row_real(other, "max"));
    }
    return peak;
}

const char *name_source(const RuleContext *context, Str host, Str device) {
    const Table *system = whole(context, "system_by_phase");
    bool is_alone =
        str_equal(row_text((Row){system, 0}, "host"), row_text((Row){system, system->row_count - 1}, "host"));
    if (is_alone || !host.length) return device.length ? text_copy(context->arena, device) : "the host";
    return text_format(context->arena, "%.*s%s%.*s", STR_ARGS(device), device.length ? " of " : "", STR_ARGS(host));
}

double highest_utilization(const RuleContext *context) {
    Row busiest = highest_steady_reading(context, (Str){0}, "gpu_utilization");
    return row_integer(busiest, "_steady_samples") >= LEAST_READINGS ? steady_mean(busiest) / 100 : NAN;
}

bool may_be_anothers_gpu(const RuleContext *context) {
    if (row_integer(highest_steady_reading(context, (Str){0}, "gpu_utilization"), "_is_own_gpu") == 1) return false;
    size_t working = 0;
    EACH_READING(row, context, "gpu_utilization") working += steady_mean(row) > 0;
    return working > context->ranks.count;
}
