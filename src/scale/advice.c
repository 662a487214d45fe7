// What other sizes would give, and which of the measured ones to choose.
#include "scale/scalability.h"

// A larger size has to beat a smaller one by more than two runs of one job differ.
#define WORTHWHILE 0.02

// clang-format off
static const Column forecast_columns[] = {
    {"strategy", UNIT_TEXT}, {"workers", UNIT_COUNT},
    {"epoch_time_s", UNIT_REAL}, {"epoch_time_low_s", UNIT_REAL}, {"epoch_time_high_s", UNIT_REAL},
    {"speedup", UNIT_REAL}, {"speedup_low", UNIT_REAL}, {"speedup_high", UNIT_REAL}, {"efficiency", UNIT_SHARE}};
static const Column recommendation_columns[] = {
    {"goal", UNIT_TEXT}, {"strategy", UNIT_TEXT}, {"workers", UNIT_COUNT}, {"per", UNIT_TEXT}, {"time_s", UNIT_REAL},
    {"cost", UNIT_REAL}, {"energy_wh", UNIT_REAL}, {"efficiency", UNIT_SHARE}, {"best", UNIT_FLAG}};
// clang-format on

static bool add_forecast(Table *table, const Strategy *strategy, int64_t workers) {
    Forecast time = forecast_time(&strategy->curve, (double)workers);
    double baseline = advised_seconds(strategy, strategy->baseline);
    double growth = (double)workers / (double)strategy->baseline->workers;
    double epoch = strategy->is_by_step || strategy->scaling == SCALING_MIXED ? NAN
                   : strategy->scaling == SCALING_WEAK                        ? growth
                                                                              : 1;
    return table_add(table, word(strategy->name), integer(workers), real(epoch * time.likely), real(epoch * time.low),
                     real(epoch * time.high), real(baseline / time.likely), real(baseline / time.high),
                     real(baseline / time.low), real(baseline / time.likely / growth));
}

bool add_forecasts(Scalability *result) {
    Table *table = &result->tables[FORECASTS];
    const I64Vec *sizes = &result->options.forecast_sizes;
    table_init(table, forecast_columns, COUNT_OF(forecast_columns));
    for (size_t i = 0; i < result->strategies.count; i++) {
        const Strategy *strategy = &result->strategies.items[i];
        if (!strategy->has_curve) continue;
        for (size_t j = 0; j < sizes->count; j++) TRY(add_forecast(table, strategy, sizes->items[j]));
        for (int64_t factor = 2; factor <= 4 && !sizes->count; factor *= 2)
            TRY(add_forecast(table, strategy, factor * strategy->largest->workers));
    }
    return table_sort(table, "strategy workers");
}

typedef enum { GOAL_TIME, GOAL_COST, GOAL_ENERGY, GOAL_COUNT } Goal;

// For the work of the baseline's epoch or step, so that weak scaling compares like with like.
static double outlay(const Scalability *result, const Strategy *strategy, const ScalingPoint *point, Goal goal) {
    double seconds = point->is_sound ? advised_seconds(strategy, point) / point->work : NAN;
    if (goal == GOAL_TIME) return seconds;
    return seconds / HOUR_S * (goal == GOAL_COST ? result->options.price * (double)point->workers : point->watts);
}

// NULL unless there are two to choose from.
static const ScalingPoint *choose_size(const Scalability *result, const Strategy *strategy, Goal goal) {
    double least = NAN;
    size_t known = 0;
    for (const ScalingPoint *point = strategy->points; point < points_end(strategy); point++) {
        if (!isnan(outlay(result, strategy, point, goal))) known++;
        least = fmin(least, outlay(result, strategy, point, goal));
    }
    for (const ScalingPoint *point = strategy->points; point < points_end(strategy) && known > 1; point++)
        if (outlay(result, strategy, point, goal) <= least * (1 + WORTHWHILE)) return point;
    return NULL;
}

static bool do_the_same_work(const Strategy *a, const Strategy *b) {
    return !a->is_by_step && !b->is_by_step && a->advises_by_steady == b->advises_by_steady &&
           a->is_paced == b->is_paced && a->scaling == b->scaling &&
           (a->scaling == SCALING_STRONG || a->baseline->workers == b->baseline->workers) &&
           !(fabs(a->baseline->epoch_samples / b->baseline->epoch_samples - 1) > WORTHWHILE);
}

static bool recommend(Scalability *result, Goal goal) {
    static const char *const goals[] = {"time", "cost", "energy"};
    Table *table = &result->tables[RECOMMENDATIONS];
    const Strategy *first = NULL;
    size_t first_row = table->row_count, best_row = first_row;
    double least = INFINITY;
    bool are_comparable = true;
    for (size_t i = 0; i < result->strategies.count; i++) {
        const Strategy *strategy = &result->strategies.items[i];
        const ScalingPoint *point = choose_size(result, strategy, goal);
        if (!point) continue;
        if (!first) first = strategy;
        are_comparable &= do_the_same_work(first, strategy);
        if (outlay(result, strategy, point, goal) < least) best_row = table->row_count;
        least = fmin(least, outlay(result, strategy, point, goal));
        TRY(table_add(table, word(goals[goal]), word(strategy->name), integer(point->workers),
                      word(unit_name(strategy)), real(outlay(result, strategy, point, GOAL_TIME)),
                      real(outlay(result, strategy, point, GOAL_COST)),
                      real(outlay(result, strategy, point, GOAL_ENERGY)), real(advised_efficiency(strategy, point))));
    }
    for (size_t row = first_row; row < table->row_count && are_comparable && table->row_count > first_row + 1; row++)
        table_set_number(table, row, table_column(table, "best"), integer(row == best_row));
    return true;
}

bool add_recommendations(Scalability *result) {
    table_init(&result->tables[RECOMMENDATIONS], recommendation_columns, COUNT_OF(recommendation_columns));
    for (Goal goal = 0; goal < GOAL_COUNT; goal++) TRY(recommend(result, goal));
    return true;
}
