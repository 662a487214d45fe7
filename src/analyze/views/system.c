#include "analyze/views/all.h"

static const Column columns[] = {
    {"host", UNIT_TEXT, FOLD_FIRST, "the machine's name"},
    {"device", UNIT_TEXT, FOLD_FIRST, "a core, a GPU or a rank; null for the whole host"},
    {"metric", UNIT_TEXT, FOLD_FIRST, "what was measured"},
    {"unit", UNIT_TEXT, FOLD_FIRST, "of the figures"},
    {"samples", UNIT_COUNT, FOLD_FIRST, "how many readings there are"},
    {"mean", UNIT_REAL, FOLD_FIRST, "of the readings"},
    {"p50", UNIT_REAL, FOLD_FIRST, "their median"},
    {"p95", UNIT_REAL, FOLD_FIRST, "their 95th percentile"},
    {"max", UNIT_REAL, FOLD_FIRST, "the highest"},
    {"_is_core", UNIT_FLAG, FOLD_FIRST, ""},
};

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    RealVec *by_series = arena_new(scope->arena, RealVec, capture->series.count);
    TRY(by_series);
    for (size_t i = 0; i < capture->readings.count; i++) {
        const Reading *reading = &capture->readings.items[i];
        if (interval_holds(scope_window(scope), reading->time))
            TRY(vec_push(scope->arena, &by_series[reading->series], reading->value));
    }
    for (size_t i = 0; i < capture->series.count; i++) {
        const Series *series = &capture->series.items[i];
        RealVec *values = &by_series[i];
        if (values->count == 0) continue;
        vec_sort(values, compare_real);
        double sum = 0;
        for (size_t j = 0; j < values->count; j++) sum += values->items[j];
        TRY(table_add(rows, scope_text(scope, capture->facts.host), scope_text(scope, series->device),
                      scope_text(scope, series->metric), scope_text(scope, series->unit), count_of(values->count),
                      real(sum / (double)values->count), real(quantile_of_sorted(values->items, values->count, 0.5)),
                      real(quantile_of_sorted(values->items, values->count, 0.95)), real(vec_last(values)),
                      integer(str_starts(capture_text(capture, series->device), "cpu"))));
    }
    return true;
}

const View system_view = {.name = "system",
                          .help = "CPU, memory, disk, network and GPU readings",
                          VIEW_COLUMNS(columns),
                          .order = "host _is_core metric",
                          .flags = VIEW_SEES_HOSTS,
                          .map = map,
                          .empty = "System metrics need `stepscope record`."};
