#include "analyze/core/all_views.h"
#include "analyze/job/phases.h"

#define SERIES_COLUMNS                                                                                                 \
    {"host", UNIT_TEXT, FOLD_FIRST, "the machine's name"},                                                             \
        {"device", UNIT_TEXT, FOLD_FIRST, "a core, a GPU or a rank; null for the whole host"}, {                       \
        "metric", UNIT_TEXT, FOLD_FIRST, "what was measured"                                                           \
    }
#define FIGURE_COLUMNS                                                                                                 \
    {"unit", UNIT_TEXT, FOLD_FIRST, "of the figures"},                                                                 \
        {"samples", UNIT_COUNT, FOLD_FIRST, "how many readings there are"},                                            \
        {"mean", UNIT_REAL, FOLD_FIRST, "of the readings"}, {"min", UNIT_REAL, FOLD_FIRST, "the lowest"},              \
        {"p50", UNIT_REAL, FOLD_FIRST, "their median"}, {"p95", UNIT_REAL, FOLD_FIRST, "their 95th percentile"},       \
        {"p99", UNIT_REAL, FOLD_FIRST, "their 99th percentile"}, {"max", UNIT_REAL, FOLD_FIRST, "the highest"}, {      \
        "_is_core", UNIT_FLAG, FOLD_FIRST, ""                                                                          \
    }

static const Column plain[] = {SERIES_COLUMNS, FIGURE_COLUMNS};
static const Column by_phase[] = {SERIES_COLUMNS, {"phase", UNIT_TEXT, FOLD_FIRST, PHASE_HELP}, FIGURE_COLUMNS};

static bool add_row(const Scope *scope, const Series *series, JobPhase phase, RealVec *values, Table *rows) {
    vec_sort(values, compare_real);
    double sum = 0;
    for (size_t i = 0; i < values->count; i++) sum += values->items[i];
    Value row[COUNT_OF(by_phase)] = {scope_text(scope, scope->capture->facts.host), scope_text(scope, series->device),
                                     scope_text(scope, series->metric), word(phase_name(phase))};
    Value figures[] = {scope_text(scope, series->unit),
                       count_of(values->count),
                       real(sum / (double)values->count),
                       real(values->items[0]),
                       real(quantile_of_sorted(values->items, values->count, 0.5)),
                       real(quantile_of_sorted(values->items, values->count, 0.95)),
                       real(quantile_of_sorted(values->items, values->count, 0.99)),
                       real(vec_last(values)),
                       integer(is_core(scope->capture, series))};
    memcpy(row + rows->column_count - COUNT_OF(figures), figures, sizeof figures);
    return table_add_row(rows, row, rows->column_count);
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    RealVec *values = sort_out_readings(scope, rows->columns == by_phase);
    TRY(values);
    for (size_t i = 0; i < capture->series.count * JOB_PHASE_COUNT; i++)
        if (values[i].count)
            TRY(add_row(scope, &capture->series.items[i / JOB_PHASE_COUNT], (JobPhase)(i % JOB_PHASE_COUNT), &values[i],
                        rows));
    return true;
}

#define SYSTEM_VIEW .order = "host _is_core metric", .map = map, .empty = NEEDS_SYSTEM_METRICS

const View system_view = {.name = "system",
                          .help = "CPU, memory, disk, network and GPU readings",
                          VIEW_COLUMNS(plain),
                          .flags = VIEW_SEES_HOSTS,
                          SYSTEM_VIEW};
const View system_by_phase_view = {.name = "system_by_phase",
                                   .help = "CPU, memory, disk, network and GPU readings for each phase of the job",
                                   VIEW_COLUMNS(by_phase),
                                   .flags = VIEW_SEES_HOSTS | VIEW_NEEDS_PHASES,
                                   SYSTEM_VIEW};
