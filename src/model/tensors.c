#include "model/tensors.h"

#include <math.h>

static const struct {
    const char *name;
    size_t size;
    bool is_whole;
} dtypes[DTYPE_END] = {
    [DTYPE_FLOAT16] = {"float16", 2},     [DTYPE_BFLOAT16] = {"bfloat16", 2},   [DTYPE_FLOAT32] = {"float32", 4},
    [DTYPE_FLOAT64] = {"float64", 8},     [DTYPE_COMPLEX64] = {"complex64", 8}, [DTYPE_COMPLEX128] = {"complex128", 16},
    [DTYPE_INT8] = {"int8", 1, true},     [DTYPE_INT16] = {"int16", 2, true},   [DTYPE_INT32] = {"int32", 4, true},
    [DTYPE_INT64] = {"int64", 8, true},   [DTYPE_UINT8] = {"uint8", 1, true},   [DTYPE_UINT16] = {"uint16", 2, true},
    [DTYPE_UINT32] = {"uint32", 4, true}, [DTYPE_UINT64] = {"uint64", 8, true}, [DTYPE_BOOL] = {"bool", 1, true},
    [DTYPE_STRING] = {"string", 0},
};

const char *dtype_name(uint32_t dtype) { return dtype < DTYPE_END ? dtypes[dtype].name : NULL; }
size_t dtype_size(uint32_t dtype) { return dtype < DTYPE_END ? dtypes[dtype].size : 0; }
bool is_whole_dtype(uint32_t dtype) { return dtype < DTYPE_END && dtypes[dtype].is_whole; }

TensorFigures no_figures(void) {
    return (TensorFigures){.elements = UNKNOWN,
                           .zeros = UNKNOWN,
                           .nans = UNKNOWN,
                           .infinities = UNKNOWN,
                           .min = NAN,
                           .max = NAN,
                           .mean = NAN,
                           .deviation = NAN,
                           .l1 = NAN,
                           .l2 = NAN,
                           .change_l2 = NAN,
                           .change_max = NAN,
                           .abs_max = NAN,
                           .abs_mean = NAN,
                           .observations = UNKNOWN};
}

bool is_in_collections(Str collections, Str name) {
    while (collections.length)
        if (str_equal(str_trim(str_take(&collections, ',')), name)) return true;
    return false;
}

const char *tensor_mode_name(TensorMode mode) {
    static const char *const names[MODE_END] = {NULL, "train", "eval", "predict", "global"};
    return mode < MODE_END ? names[mode] : NULL;
}

const char *tensor_role_name(TensorRole role) {
    static const char *const names[TENSOR_ROLE_END] = {NULL,       "loss",        "weight",       "bias",
                                                       "gradient", "layer_input", "layer_output", "model_input",
                                                       "labels",   "predictions", "scalar",       "reduction"};
    return role < TENSOR_ROLE_END ? names[role] : NULL;
}
