// Estimates from a histogram, which take its bins to be filled evenly. Both are NAN without one.
#pragma once

#include "rules/tensors/evidence/inquiry.h"

double share_below(const Inquiry *inquiry, const TensorFigures *figures, double value);
double histogram_quantile(const Inquiry *inquiry, const TensorFigures *figures, double fraction);
