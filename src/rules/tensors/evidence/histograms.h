// Estimates from a histogram, which take its bins to be filled evenly. Both are NAN without one.
#pragma once

#include "rules/tensors/evidence/search.h"

double share_below(const TensorSearch *search, const TensorFigures *figures, double value);
double histogram_quantile(const TensorSearch *search, const TensorFigures *figures, double fraction);
