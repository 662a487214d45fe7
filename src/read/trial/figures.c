#include "read/trial/figures.h"

#include "model/tensor_builder.h"
#include "read/trial/classes.h"
#include "read/trial/elements.h"

#include <math.h>

#define EACH_BLOCK(block, tensor)                                                                                      \
    for ((block).first = (block).count = 0; next_block(tensor, &(block));) // NOLINT(bugprone-macro-parentheses)

static size_t measure_extent(const TensorRecord *raw, TensorFigures *figures) {
    double low = INFINITY, high = -INFINITY, sum = 0, l1 = 0, squares = 0;
    int64_t zeros = 0, nans = 0, infinities = 0;
    ElementBlock block;
    EACH_BLOCK(block, raw) {
        for (size_t i = 0; i < block.count; i++) {
            double value = block.values[i];
            if (!isfinite(value)) {
                isnan(value) ? nans++ : infinities++;
                continue;
            }
            low = value < low ? value : low;
            high = value > high ? value : high;
            sum += value;
            l1 += fabs(value);
            squares += value * value;
            zeros += value == 0;
        }
    }
    figures->zeros = zeros;
    figures->nans = nans;
    figures->infinities = infinities;
    size_t finite = raw->elements - (size_t)(nans + infinities);
    if (finite == 0) return 0;
    figures->min = low;
    figures->max = high;
    figures->mean = low == high ? low : sum / (double)finite;
    figures->l1 = l1;
    figures->l2 = sqrt(squares);
    return finite;
}

// A second pass, as the deviation from one would drown in a large mean.
static bool measure_spread(Builder *builder, const TensorRecord *raw, size_t finite, TensorFigures *figures) {
    size_t bins = figures->max > figures->min ? HISTOGRAM_BINS : 1, counts[HISTOGRAM_BINS] = {0};
    double squares = 0, low = figures->min, mean = figures->mean, scale = HISTOGRAM_BINS / (figures->max - low);
    ElementBlock block;
    EACH_BLOCK(block, raw) {
        for (size_t i = 0; i < block.count; i++) {
            double value = block.values[i], place = (value - low) * scale;
            if (!isfinite(value)) continue;
            squares += (value - mean) * (value - mean);
            counts[place < (double)bins ? (size_t)place : bins - 1]++;
        }
    }
    figures->deviation = sqrt(squares / (double)finite);
    float histogram[HISTOGRAM_BINS];
    for (size_t i = 0; i < bins; i++) histogram[i] = (float)counts[i];
    return raw->elements == 1 || builder_tensor_numbers(builder, histogram, bins, &figures->histogram);
}

static void measure_change(const TensorRecord *raw, const TensorRecord *before, TensorFigures *figures) {
    if (!before || before->dtype != raw->dtype || before->elements != raw->elements) return;
    double squares = 0, most = 0;
    ElementBlock now, then = {0};
    EACH_BLOCK(now, raw) {
        next_block(before, &then);
        for (size_t i = 0; i < now.count; i++) {
            double change = fabs(now.values[i] - then.values[i]);
            squares += change * change;
            most = change > most ? change : most;
        }
    }
    if (!isfinite(squares)) return;
    figures->change_l2 = sqrt(squares);
    figures->change_max = most;
}

// The values at which a unit counts as active. A layer of unknown kind may be a ReLU if it gives nothing negative.
static bool find_active_range(const Tensor *tensor, const TensorFigures *figures, double *low, double *high) {
    bool is_tanh = tensor->layer_kind == LAYER_TANH;
    if (tensor->role == TENSOR_LAYER_INPUT) {
        *low = is_tanh ? -TANH_BOUND : SIGMOID_LOW;
        *high = is_tanh ? TANH_BOUND : SIGMOID_HIGH;
        return is_tanh || tensor->layer_kind == LAYER_SIGMOID;
    }
    *low = 0x1p-1074;
    *high = INFINITY;
    return (tensor->role == TENSOR_LAYER_OUTPUT || tensor->role == TENSOR_OTHER) &&
           (tensor->layer_kind == LAYER_RELU || (tensor->layer_kind == LAYER_OTHER && figures->min == 0));
}

static bool measure_activity(Builder *builder, const Tensor *tensor, const TensorRecord *raw, TensorFigures *figures) {
    double low, high;
    if (raw->dimensions < 2 || !find_active_range(tensor, figures, &low, &high)) return true;
    // Keras, whose names have slashes, puts the channels of images last; PyTorch and MXNet put them first.
    bool channels_first = raw->dimensions >= 4 && !str_has(raw->name, "/");
    Axis axis = tensor_axis(raw, channels_first ? 1 : raw->dimensions - 1);
    size_t stride = (axis.size + MOST_UNITS - 1) / MOST_UNITS, units = (axis.size + stride - 1) / stride;
    size_t counts[MOST_UNITS] = {0}, unit = 0, within = 0;
    ElementBlock block;
    EACH_BLOCK(block, raw) {
        for (size_t i = 0; i < block.count; i++) {
            bool is_active = !(block.values[i] < low || block.values[i] > high);
            if (stride == 1)
                counts[unit] += is_active;
            else if (unit % stride == 0)
                counts[unit / stride] += is_active;
            if (++within < axis.stride) continue;
            within = 0;
            if (++unit == axis.size) unit = 0;
        }
    }
    float shares[MOST_UNITS];
    figures->observations = (int64_t)(raw->elements / axis.size);
    for (size_t i = 0; i < units; i++) shares[i] = (float)counts[i] / (float)figures->observations;
    return builder_tensor_numbers(builder, shares, units, &figures->activity);
}

bool measure_tensor(Builder *builder, const Tensor *tensor, const TensorRecord *raw, const TensorRecord *before,
                    TensorFigures *figures) {
    *figures = no_figures();
    figures->elements = (int64_t)raw->elements;
    if (raw->dtype == DTYPE_STRING) return true;
    size_t finite = measure_extent(raw, figures);
    if (finite == 0) return true;
    measure_change(raw, before, figures);
    return measure_spread(builder, raw, finite, figures) && measure_activity(builder, tensor, raw, figures) &&
           find_classes(builder, tensor, raw, &figures->ids);
}

void take_reduction(Str reduction, double value, TensorFigures *figures) {
    // A sum, a product or a square may overflow where no element did.
    if (isnan(value) && !str_has_any(reduction, "prod std variance")) figures->signs |= SIGN_OF_NAN;
    if (isinf(value) && str_has_any(reduction, "min max mean")) figures->signs |= SIGN_OF_INFINITY;
    double *figure = str_is(reduction, "min")                     ? &figures->min
                     : str_is(reduction, "max")                   ? &figures->max
                     : str_is(reduction, "mean")                  ? &figures->mean
                     : str_is(reduction, "abs_max")               ? &figures->abs_max
                     : str_is(reduction, "abs_mean")              ? &figures->abs_mean
                     : str_is_any(reduction, "std variance")      ? &figures->deviation
                     : str_is_any(reduction, "l1 abs_l1 abs_sum") ? &figures->l1
                     : str_is_any(reduction, "l2 abs_l2")         ? &figures->l2
                                                                  : NULL;
    if (figure && isnan(*figure) && isfinite(value)) *figure = str_is(reduction, "variance") ? sqrt(value) : value;
}
