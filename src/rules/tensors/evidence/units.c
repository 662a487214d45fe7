#include "rules/tensors/evidence/units.h"

enum { FEWEST_OBSERVATIONS = 32, ENOUGH_OBSERVATIONS = 500 };

Inactivity find_inactive_units(const TensorSearch *search, const History *history, double least_percent) {
    double active[MOST_UNITS] = {0};
    Inactivity result = {0};
    size_t units = 0;
    for (size_t i = history->points.count; i-- > 0 && result.observations < ENOUGH_OBSERVATIONS;) {
        const TensorPoint *point = &history->points.items[i];
        const TensorFigures *figures = &point->figures;
        if (!figures->activity.count || figures->observations <= 0 || has_nonfinite(figures)) continue;
        if (!result.last) result.last = point, units = min_size(figures->activity.count, MOST_UNITS);
        if (min_size(figures->activity.count, MOST_UNITS) != units) continue;
        for (size_t unit = 0; unit < units; unit++)
            active[unit] += numbers_of(search, figures->activity)[unit] * (double)figures->observations;
        result.observations = add_capped(result.observations, figures->observations);
    }
    if (result.observations < FEWEST_OBSERVATIONS) return (Inactivity){0};
    size_t inactive = 0;
    for (size_t unit = 0; unit < units; unit++)
        inactive += 100 * active[unit] < least_percent * (double)result.observations;
    result.share = (double)inactive / (double)units;
    return result;
}
