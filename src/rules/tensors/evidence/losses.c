#include "rules/tensors/evidence/losses.h"

bool trace_curve(TensorSearch *search, const History *history, TensorMode mode, LossCurve *curve) {
    *curve = (LossCurve){.history = history};
    // Keras logs the mean of a validation pass under a name of its own.
    bool is_validation = str_is(str(history->name), "val_loss");
    EACH_POINT(point, history) {
        TensorMode own = is_validation ? MODE_EVAL : is_training(point) ? MODE_TRAIN : point->mode;
        if ((own == mode || mode == MODE_GLOBAL) && isfinite(point->figures.mean) && !has_nonfinite(&point->figures))
            TRY(vec_push(search->arena, &curve->points, point));
    }
    return true;
}

bool trace_both_curves(TensorSearch *search, const Histories *losses, LossCurve *training, LossCurve *validation) {
    *training = *validation = (LossCurve){0};
    for (size_t i = 0; i < losses->count && !(training->points.count && validation->points.count); i++) {
        const History *loss = losses->items[i];
        LossCurve trained, validated;
        TRY(trace_curve(search, loss, MODE_TRAIN, &trained) && trace_curve(search, loss, MODE_EVAL, &validated));
        bool has_both = trained.points.count && validated.points.count;
        if (has_both || !training->points.count) *training = trained;
        if (has_both || str_starts(str(loss->name), "val")) *validation = validated;
    }
    return true;
}

double curve_mean(const LossCurve *curve, size_t first, size_t end) {
    double sum = 0;
    for (size_t i = first; i < end; i++) sum += curve->points.items[i]->figures.mean;
    return sum / (double)(end - first);
}

double curve_noise(const LossCurve *curve, size_t first, size_t end) {
    if (end - first < 3) return 0;
    double squares = 0;
    for (size_t i = first + 2; i < end; i++) {
        const TensorPoint *const *points = curve->points.items + i;
        squares += pow(points[0]->figures.mean - 2 * points[-1]->figures.mean + points[-2]->figures.mean, 2);
    }
    return sqrt(squares / (6 * (double)(end - first - 2)));
}

double curve_trend(const LossCurve *curve, size_t first, size_t end) {
    double middle = (double)(first + end - 1) / 2, mean = curve_mean(curve, first, end), products = 0, squares = 0;
    for (size_t i = first; i < end; i++) {
        products += ((double)i - middle) * (curve->points.items[i]->figures.mean - mean);
        squares += pow((double)i - middle, 2);
    }
    return products == 0 ? 0 : -products / sqrt(squares) / curve_noise(curve, first, end);
}

bool has_its_start(const LossCurve *curve) {
    return curve->points.count && curve->points.items[0]->mode_step <= max_i64(curve_steps(curve) / 50, 1);
}

double starting_loss(const LossCurve *training) {
    return has_its_start(training) ? fabs(curve_mean(training, 0, min_size(training->points.count / 20 + 1, 3))) : NAN;
}

// Training goes on between two passes, so the global step moves further than that of validation.
static bool are_of_one_pass(const TensorPoint *earlier, const TensorPoint *later) {
    return earlier->mode == MODE_EVAL && later->mode == MODE_EVAL &&
           add_capped(later->step, -earlier->step) == add_capped(later->mode_step, -earlier->mode_step);
}

bool list_passes(TensorSearch *search, const LossCurve *training, const LossCurve *validation,
                 ValidationPasses *passes) {
    const TensorPoint *const *points = validation->points.items;
    for (size_t first = 0, end, trained = 0, before = 0; first < validation->points.count; first = end) {
        for (end = first + 1; end < validation->points.count && are_of_one_pass(points[end - 1], points[end]);) end++;
        size_t previous = trained;
        while (trained < training->points.count && training->points.items[trained]->step <= points[first]->step)
            trained++;
        if (trained == 0 || (search->is_running && trained == training->points.count)) continue;
        // The later half of the training since the last pass is the nearest to the model that was validated.
        if (trained > previous) before = (previous + trained) / 2;
        TRY(vec_push(search->arena, passes,
                     (ValidationPass){points[end - 1], end - first, curve_mean(validation, first, end),
                                      curve_mean(training, before, trained)}));
    }
    return true;
}
