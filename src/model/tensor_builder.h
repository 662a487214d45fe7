// How readers fill the tables of tensors. Saves and values may come in any order.
#pragma once

#include "model/builder.h"

// The row of the tensor with this name, which starts with all else unknown. The caller fills in what it knows.
bool builder_tensor(Builder *builder, Str name, uint32_t *row);

// The row of the save at this step, which is added if there is none. A mode that is not valid becomes MODE_GLOBAL.
bool builder_tensor_save(Builder *builder, TensorSave save, uint32_t *row);

bool builder_tensor_shape(Builder *builder, const int64_t *sizes, size_t count, StringId *shape);

// `numbers` need not be aligned.
bool builder_tensor_numbers(Builder *builder, const void *floats, size_t count, NumberRange *range);

// Adds the value with these figures, which may be NULL. Give a step's values in the order in which they were computed.
bool builder_tensor_value(Builder *builder, TensorValue value, const TensorFigures *figures);

// Part of builder_finish: puts the saves in order of step, and the values in the order of their saves.
bool finish_tensors(Builder *builder);
