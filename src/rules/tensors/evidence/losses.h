// The course of a loss, told from its noise.
#pragma once

#include "rules/tensors/evidence/search.h"

// The finite values of a loss in one mode.
typedef struct {
    const History *history;
    VEC(const TensorPoint *) points;
} LossCurve;

static inline bool is_loss(const History *history) { return history->role == TENSOR_LOSS; }

// MODE_TRAIN takes the steps of no stated mode too.
bool trace_curve(TensorSearch *search, const History *history, TensorMode mode, LossCurve *curve);

// Of the first loss that has both, or whose validation has a name of its own. Either may stay empty.
bool trace_both_curves(TensorSearch *search, const Histories *losses, LossCurve *training, LossCurve *validation);

// Over the points from `first` up to `end`.
double curve_mean(const LossCurve *curve, size_t first, size_t end);
// The deviation of a point from its neighbours, which a trend hardly changes.
double curve_noise(const LossCurve *curve, size_t first, size_t end);

// How steeply a straight line through the points falls, in standard errors.
double curve_trend(const LossCurve *curve, size_t first, size_t end);

static inline int64_t curve_steps(const LossCurve *curve) {
    return add_capped(vec_last(&curve->points)->mode_step, -curve->points.items[0]->mode_step);
}

// False where early steps were not selected or not saved, or a job that is followed has left them behind.
bool has_its_start(const LossCurve *curve);
// The size of the loss before any training; NAN without the start.
double starting_loss(const LossCurve *training);

// One validation pass, with the training just before it.
typedef struct {
    const TensorPoint *last;
    size_t points;
    double loss, training_loss;
} ValidationPass;

typedef VEC(ValidationPass) ValidationPasses;

// Of a running job, the pass under way is left out.
bool list_passes(TensorSearch *search, const LossCurve *training, const LossCurve *validation,
                 ValidationPasses *passes);
