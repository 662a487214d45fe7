#include "read/run/tensors.h"

#include "base/protobuf.h"
#include "model/tensor_builder.h"

#include <math.h>

enum { MOST_DIMENSIONS = 64 };

// The fields of a value's record.
enum { FIELD_TENSOR, FIELD_STEP, FIELD_MODE, FIELD_MODE_STEP, FIELD_FLAGS, FIELD_DTYPE, FIELD_BITS };

static uint8_t known(int64_t number, int end) { return number > 0 && number < end ? (uint8_t)number : 0; }

static bool define_tensor(Builder *builder, Arena *arena, LoggedTensors *tensors, const Record *record) {
    Str text = record->text;
    Tensor facts = {.role = known(record->fields[1], TENSOR_REDUCTION),
                    .layer_kind = known(record->fields[2], LAYER_KIND_END),
                    .trained = known(record->fields[3], TRAINED_NO + 1)};
    uint32_t row;
    TRY(builder_tensor(builder, str_take(&text, '\0'), &row) &&
        builder_string(builder, str_take(&text, '\0'), &facts.layer) &&
        builder_string(builder, str_take(&text, '\0'), &facts.collections));
    Tensor *tensor = &builder->capture->tensors.items[row];
    facts.name = tensor->name;
    *tensor = facts;
    return int_map_put(arena, &tensors->rows, record->fields[0], row);
}

static TensorFigures figures_of_scalar(double value) {
    TensorFigures figures = no_figures();
    figures.elements = 1;
    figures.zeros = value == 0;
    figures.nans = isnan(value) != 0;
    figures.infinities = isinf(value) != 0;
    if (isinf(value)) figures.signs = SIGN_OF_INFINITY | (value < 0 ? SIGN_BELOW_ZERO : 0);
    if (!isfinite(value)) return figures;
    figures.min = figures.max = figures.mean = value;
    figures.l1 = figures.l2 = fabs(value);
    figures.deviation = 0;
    return figures;
}

// NAN when the bytes have run out, as for anything unknown.
static double take_real(Str *rest) {
    uint64_t bits;
    double value = wire_fixed(rest, sizeof bits, &bits) ? wire_double(bits) : NAN;
    return isfinite(value) ? value : NAN;
}

static int64_t take_count(Str *rest) {
    double value = take_real(rest);
    return value >= 0 && value <= (double)LONGEST_TIME ? (int64_t)value : UNKNOWN;
}

// The items of a list, or none if it is cut short.
static Str take_list(Str *rest, size_t item_size) {
    uint64_t count;
    if (!wire_fixed(rest, sizeof(uint32_t), &count) || count > rest->length / item_size) return *rest = (Str){0};
    Str items = {rest->data, count * item_size};
    wire_take(rest, items.length);
    return items;
}

static bool take_numbers(Builder *builder, Str *rest, size_t most, NumberRange *range) {
    Str floats = take_list(rest, sizeof(float));
    size_t count = floats.length / sizeof(float);
    return count == 0 || count > most || builder_tensor_numbers(builder, floats.data, count, range);
}

static bool take_shape(Builder *builder, Str *rest, StringId *shape) {
    int64_t sizes[MOST_DIMENSIONS] = {0};
    Str bytes = take_list(rest, sizeof *sizes);
    if (!bytes.data || bytes.length > sizeof sizes) return true;
    memcpy(sizes, bytes.data, bytes.length);
    return builder_tensor_shape(builder, sizes, bytes.length / sizeof *sizes, shape);
}

static bool take_figures(Builder *builder, Str rest, TensorFigures *figures, StringId *shape) {
    *figures = no_figures();
    int64_t *counts[] = {&figures->elements, &figures->zeros, &figures->nans, &figures->infinities,
                         &figures->observations};
    double *reals[] = {&figures->min, &figures->max, &figures->mean,      &figures->deviation,
                       &figures->l1,  &figures->l2,  &figures->change_l2, &figures->change_max};
    for (size_t i = 0; i < COUNT_OF(counts); i++) *counts[i] = take_count(&rest);
    for (size_t i = 0; i < COUNT_OF(reals); i++) *reals[i] = take_real(&rest);
    return take_shape(builder, &rest, shape) && take_numbers(builder, &rest, HISTOGRAM_BINS, &figures->histogram) &&
           take_numbers(builder, &rest, MOST_UNITS, &figures->activity) &&
           take_numbers(builder, &rest, MOST_IDS, &figures->ids);
}

static bool is_step(int64_t number) { return number >= 0 && number <= LONGEST_TIME; }

static bool add_value(Builder *builder, const LoggedTensors *tensors, const Record *record) {
    const int64_t *fields = record->fields;
    TensorValue value = {.tensor = int_map_get(&tensors->rows, fields[FIELD_TENSOR]),
                         .dtype = known(fields[FIELD_DTYPE], DTYPE_END)};
    if (value.tensor == NO_ROW || !is_step(fields[FIELD_STEP]) || !is_step(fields[FIELD_MODE_STEP])) return true;
    TensorSave save = {.step = fields[FIELD_STEP],
                       .mode_step = fields[FIELD_MODE_STEP],
                       .time = record->time,
                       .mode = known(fields[FIELD_MODE], MODE_END)};
    TRY(builder_tensor_save(builder, save, &value.save));
    if (fields[FIELD_FLAGS] & UPDATE_WAS_SKIPPED)
        builder->capture->tensor_saves.items[value.save].flags |= SAVE_SKIPPED;
    TensorFigures figures = figures_of_scalar(wire_double((uint64_t)fields[FIELD_BITS]));
    TRY(record->kind == RECORD_SCALAR ? builder_tensor_shape(builder, NULL, 0, &value.shape)
                                      : take_figures(builder, record->text, &figures, &value.shape));
    return builder_tensor_value(builder, value, &figures);
}

bool replay_tensors(Builder *builder, Arena *arena, LoggedTensors *tensors, const Record *record) {
    if (record->kind == RECORD_TENSOR) return define_tensor(builder, arena, tensors, record);
    return (record->kind != RECORD_SCALAR && record->kind != RECORD_FIGURES) || add_value(builder, tensors, record);
}
