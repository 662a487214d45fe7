#include "analyze/core/all_views.h"
#include "analyze/device/measurements.h"

enum { LAUNCHES = 5, MEAN, SUM = 9 };

static const Column columns[] = {
    {"name", UNIT_TEXT, FOLD_KEY, "the kernel, as Nsight Compute names it"},
    {"section", UNIT_TEXT, FOLD_KEY, "the section of Nsight Compute's details page; null for `--page raw`"},
    {"metric", UNIT_TEXT, FOLD_KEY, "its label or its name"},
    {"unit", UNIT_TEXT, FOLD_KEY, "without prefixes, and with times in ns"},
    {"text", UNIT_TEXT, FOLD_KEY, "a value that is not a number"},
    {"launches", UNIT_COUNT, FOLD_SUM, "how many launches it was measured for"},
    {"mean", UNIT_REAL, FOLD_FIRST, "over those launches"},
    {"min", UNIT_REAL, FOLD_MIN, "the lowest"},
    {"max", UNIT_REAL, FOLD_MAX, "the highest"},
    {"_sum", UNIT_REAL, FOLD_SUM, ""},
    {"_meaning", UNIT_ID, FOLD_FIRST, ""},
};

typedef struct {
    const Measurement *example;
    MetricSummary summary;
} MeasuredMetric;

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    Interner keys = {0};
    VEC(MeasuredMetric) metrics = {0};
    for (size_t i = 0; i < capture->measurements.count; i++) {
        const Measurement *one = &capture->measurements.items[i];
        StringId key[] = {one->kernel, one->section, one->metric, one->unit, one->text}, id;
        TRY(intern(scope->arena, &keys, KEY_OF(key), &id) && vec_cover(scope->arena, &metrics, id));
        metrics.items[id].example = one;
        add_measurement(&metrics.items[id].summary, one, 1);
    }
    for (size_t i = 0; i < metrics.count; i++) {
        const Measurement *one = metrics.items[i].example;
        const MetricSummary *summary = &metrics.items[i].summary;
        TRY(table_add(rows, scope_text(scope, one->kernel), scope_text(scope, one->section),
                      scope_text(scope, one->metric), scope_text(scope, one->unit), scope_text(scope, one->text),
                      integer(summary->launches), NO_VALUE, real(summary->least), real(summary->most),
                      real(summary->sum), integer(one->meaning)));
    }
    return true;
}

static bool finish(Table *rows) {
    for (size_t row = 0; row < rows->row_count; row++)
        table_set_number(rows, row, MEAN, real(table_real(rows, row, SUM) / table_real(rows, row, LAUNCHES)));
    return true;
}

const View kernel_metrics_view = {.name = "kernel_metrics",
                                  .help = "hardware counters of each kernel, from Nsight Compute",
                                  VIEW_COLUMNS(columns),
                                  .order = "name",
                                  .flags = VIEW_SEES_HOSTS,
                                  .map = map,
                                  .finish = finish,
                                  .empty = "This needs the output of `ncu --csv`."};
