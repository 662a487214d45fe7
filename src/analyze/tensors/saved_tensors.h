// What the views and the rules of saved tensors have in common.
#pragma once

#include "analyze/core/view.h"

#define NEEDS_TENSORS "Tensors need `stepscope record --tensors`, or a trial that smdebug wrote."

static inline bool is_loss_or_scalar(const Tensor *tensor) {
    return tensor->role == TENSOR_LOSS || tensor->role == TENSOR_SCALAR;
}
static inline bool is_training_mode(TensorMode mode) { return mode != MODE_EVAL && mode != MODE_PREDICT; }

// Steps are chosen by the numbers that the tensors were saved under.
bool scope_has_tensor_value(const Scope *scope, const TensorValue *value);

// All unknown for a value that has none.
TensorFigures figures_of_value(const Capture *capture, const TensorValue *value);

// Each is NAN where the figures do not give it.
double largest_magnitude(const TensorFigures *figures);
double mean_magnitude(const TensorFigures *figures);
double zero_share(const TensorFigures *figures);
double nonfinite_share(const TensorFigures *figures);
// The size of its change since it was last saved, over its own.
double update_ratio(const TensorFigures *figures, double epsilon);

static inline bool has_nan(const TensorFigures *figures) { return figures->nans > 0 || figures->signs & SIGN_OF_NAN; }
static inline bool has_nonfinite(const TensorFigures *figures) {
    return figures->nans > 0 || figures->infinities > 0 || figures->signs;
}

// Where one of `bins` bins starts; `bins` itself gives the end of the last.
double bin_edge(const TensorFigures *figures, size_t bins, size_t bin);
