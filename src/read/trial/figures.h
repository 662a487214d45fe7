// Works out the figures of a raw tensor.
#pragma once

#include "model/builder.h"
#include "read/trial/records.h"

// `before` is the same tensor as it was last saved, or NULL.
bool measure_tensor(Builder *builder, const Tensor *tensor, const TensorRecord *raw, const TensorRecord *before,
                    TensorFigures *figures);

// Takes a figure that smdebug stored in place of the tensor, such as "abs_max", unless it is known already.
void take_reduction(Str reduction, double value, TensorFigures *figures);
