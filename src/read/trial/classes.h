// Reads a raw tensor as tokens, labels or predicted classes.
#pragma once

#include "model/builder.h"
#include "read/trial/records.h"

// Neighbours along an axis are `stride` elements apart.
typedef struct {
    size_t size, stride;
} Axis;

// The tensor must have elements.
Axis tensor_axis(const TensorRecord *raw, size_t dimension);

// Leaves `ids` as it is for a tensor that stands for none, such as the target of a regression.
bool find_classes(Builder *builder, const Tensor *tensor, const TensorRecord *raw, NumberRange *ids);
