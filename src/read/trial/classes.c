#include "read/trial/classes.h"

#include "model/tensor_builder.h"
#include "read/trial/elements.h"

#include <math.h>

// A float holds every whole number up to this.
#define LARGEST_ID 0x1p24

Axis tensor_axis(const TensorRecord *raw, size_t dimension) {
    Axis axis = {(size_t)raw->sizes[dimension], 1};
    for (size_t i = dimension + 1; i < raw->dimensions; i++) axis.stride *= (size_t)raw->sizes[i];
    return axis;
}

// Each of these returns how many ids it found.
static size_t take_whole_numbers(const TensorRecord *raw, float *ids) {
    size_t count = min_size(raw->elements, MOST_IDS);
    for (size_t i = 0; i < count; i++) {
        double value = element_at(raw, i);
        if (value != floor(value) || fabs(value) > LARGEST_ID) return 0;
        ids[i] = (float)value;
    }
    return count;
}

static size_t take_highest(const TensorRecord *raw, Axis axis, bool must_be_one_hot, float *ids) {
    size_t count = min_size(raw->elements / axis.size, MOST_IDS);
    for (size_t i = 0; i < count; i++) {
        size_t first = i / axis.stride * axis.stride * axis.size + i % axis.stride;
        double highest = -INFINITY, total = 0;
        ids[i] = 0;
        for (size_t j = 0; j < axis.size; j++) {
            double value = element_at(raw, first + j * axis.stride);
            total += fabs(value);
            if (value > highest) highest = value, ids[i] = (float)j;
        }
        if (isnan(total) || (must_be_one_hot && (highest != 1 || total != 1))) return 0;
    }
    return count;
}

static size_t take_sides(const TensorRecord *raw, double boundary, float *ids) {
    size_t count = min_size(raw->elements, MOST_IDS);
    for (size_t i = 0; i < count; i++) ids[i] = element_at(raw, i) > boundary ? 1.0F : 0.0F;
    return count;
}

static size_t take_ids(const Tensor *tensor, const TensorRecord *raw, float *ids) {
    bool is_of_loss = str_has_any(raw->name, "Loss_input_ loss_input_");
    bool is_binary = is_of_loss && str_has_any(raw->name, "BCE binary");
    if (is_of_loss && !is_binary && !str_has_any(raw->name, "CrossEntropy cross_entropy crossentropy NLL nll"))
        return 0;
    Axis axis = raw->dimensions < 2 ? (Axis){1, 1} : tensor_axis(raw, is_of_loss ? 1 : raw->dimensions - 1);
    if (tensor->role == TENSOR_LABELS) {
        size_t count = axis.size > 1 ? take_highest(raw, axis, true, ids) : 0;
        return count || (axis.size > 1 && !is_whole_dtype(raw->dtype)) ? count : take_whole_numbers(raw, ids);
    }
    if (is_whole_dtype(raw->dtype) || tensor->layer_kind == LAYER_EMBEDDING) return take_whole_numbers(raw, ids);
    if (tensor->role == TENSOR_PREDICTIONS && axis.size == 1)
        return is_binary ? take_sides(raw, str_has_any(raw->name, "Logits logits") ? 0 : 0.5, ids)
                         : take_whole_numbers(raw, ids);
    bool may_be_scores = (tensor->role == TENSOR_LAYER_OUTPUT || tensor->role == TENSOR_OTHER) && raw->dimensions == 2;
    return tensor->role == TENSOR_PREDICTIONS || may_be_scores ? take_highest(raw, axis, false, ids) : 0;
}

bool find_classes(Builder *builder, const Tensor *tensor, const TensorRecord *raw, NumberRange *ids) {
    float found[MOST_IDS];
    size_t count = raw->dimensions ? take_ids(tensor, raw, found) : 0;
    return count == 0 || builder_tensor_numbers(builder, found, count, ids);
}
