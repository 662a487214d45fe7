#include "analyze/core/all_views.h"

static const Column columns[] = {
    {"host", UNIT_TEXT, FOLD_FIRST, "the machine's name"},
    {"device", UNIT_TEXT, FOLD_FIRST, "a core, a GPU or a rank; null for the whole host"},
    {"metric", UNIT_TEXT, FOLD_FIRST, "what was measured"},
    {"unit", UNIT_TEXT, FOLD_FIRST, "of the value"},
    {"time_ns", UNIT_TIME, FOLD_FIRST, "when it was read"},
    {"value", UNIT_REAL, FOLD_FIRST, "the reading; a rate covers the time since the previous reading"},
};

static bool next(const Scope *scope, size_t *row) {
    const Capture *capture = scope->capture;
    while (*row < capture->readings.count && !interval_holds(scope_window(scope), capture->readings.items[*row].time))
        ++*row;
    return *row < capture->readings.count;
}

static bool cell(Scope *scope, size_t row, size_t column, Value *value) {
    const Reading *reading = &scope->capture->readings.items[row];
    const Series *series = &scope->capture->series.items[reading->series];
    Value values[] = {scope_text(scope, scope->capture->facts.host),
                      scope_text(scope, series->device),
                      scope_text(scope, series->metric),
                      scope_text(scope, series->unit),
                      scope->analysis->is_adrift ? NO_VALUE : scope_time(scope, reading->time),
                      real(reading->value)};
    *value = values[column];
    return true;
}

const View counters_view = {.name = "counters",
                            .help = "every system reading and trace counter",
                            VIEW_COLUMNS(columns),
                            .order = "time_ns",
                            .flags = VIEW_SEES_HOSTS,
                            .next = next,
                            .cell = cell,
                            .empty = "System metrics need `stepscope record`."};
