#include "scale/figures.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/json/tokens.h"
#include "services/bridge.h"

#include <errno.h>

static const struct {
    const char *name, *column, *label;
    const char *low, *high; // may be NULL
} figures[] = {
    {"absolute_epoch_time", "epoch_time_s", "Mean epoch time (s); bars span all epochs", "epoch_time_min_s",
     "epoch_time_max_s"},
    {"relative_epoch_time_speedup", "speedup", "Speed-up over the smallest size"},
    {"gpu_energy_plot", "energy_wh", "GPU energy for an epoch, all workers (Wh)"},
    {"utilization_plot", "gpu_utilization", "GPU utilisation"},
    {"computation_vs_other_plot", "computation_fraction", "Share of time"},
    {"computation_vs_communication_plot", "computation_vs_communication", "Share of time"},
};

static json_t *json_of_cell(const Table *points, size_t row, const char *column) {
    double value = column ? table_real(points, row, table_column(points, column)) : NAN;
    return isnan(value) ? json_null() : json_real(value);
}

// Jansson refuses text that is not UTF-8, which our own encoder mends.
static json_t *json_of_name(Arena *arena, const char *name) {
    Buffer quoted = {0};
    return json_encode(arena, &quoted, str(name)) ? json_loads(quoted.items, JSON_DECODE_ANY, NULL) : NULL;
}

static const char *footnote_of(const Scalability *result, const char *column) {
    bool is_partial = false, is_estimate = false, has_trials = false;
    for (const ScalingPoint *point = result->points.items; point < result->points.items + result->points.count;
         point++) {
        is_partial |= point->coverage < 1;
        is_estimate |= point->is_estimate && point->split.total > 0;
        has_trials |= point->trial_count > 0;
    }
    if (str_starts(str(column), "computation") && is_estimate)
        return "Estimated from itwinai's profile tables, which have no timeline.";
    if (strcmp(column, "energy_wh") != 0) return NULL;
    static const char *const notes[] = {
        NULL, "Scaled up where only some workers were sampled.",
        "With Ray Tune, workers and energy are those of one trial.",
        "Scaled up where only some workers were sampled. With Ray Tune, for one trial."};
    return notes[is_partial + 2 * has_trials];
}

static json_t *rows_of(Scalability *result, size_t figure) {
    const Table *points = &result->tables[POINTS];
    json_t *rows = json_array();
    for (size_t row = 0; row < points->row_count; row++) {
        const ScalingPoint *point = &result->points.items[row];
        if (isnan(table_real(points, row, table_column(points, figures[figure].column)))) continue;
        json_array_append_new(rows,
                              json_pack("[o, I, o, o, o]", json_of_name(&result->arena, point->strategy),
                                        (json_int_t)point->workers, json_of_cell(points, row, figures[figure].column),
                                        json_of_cell(points, row, figures[figure].low),
                                        json_of_cell(points, row, figures[figure].high)));
    }
    return rows;
}

bool draw_figures(Scalability *result, const char *folder, const char *suffix, TextVec *skipped, Error *error) {
    if (!make_folders(folder)) return fail(error, "%s: %s", folder, strerror(errno));
    json_t *wanted = json_object();
    bool done = true;
    for (size_t i = 0; i < COUNT_OF(figures) && done; i++) {
        json_t *rows = rows_of(result, i);
        done = json_array_size(rows)
                   ? json_object_set_new(wanted, figures[i].name,
                                         json_pack("{s:O, s:s, s:s?}", "rows", rows, "label", figures[i].label,
                                                   "footnote", footnote_of(result, figures[i].column))) == 0
                   : vec_push(&result->arena, skipped, figures[i].name);
        json_decref(rows);
    }
    json_t *arguments = json_pack("{s:s, s:s, s:o}", "folder", folder, "suffix", suffix, "figures", wanted);
    ServiceCall call = {.name = FIGURES_SERVICE, .arguments = arguments, .time_limit_ns = 600 * SECOND};
    done = done && (call_service(&call, error) || fail_within(error, "--plot-dir"));
    json_decref(call.result);
    json_decref(arguments);
    return done;
}
