#include "read/trial/elements.h"

#include <math.h>

typedef struct {
    float real, imaginary;
} Complex64;

typedef struct {
    double real, imaginary;
} Complex128;

static float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double from_half(uint16_t bits) {
    uint32_t exponent = bits >> 10 & 0x1FU, fraction = bits & 0x3FFU;
    double magnitude = exponent == 0    ? fraction * 0x1p-24
                       : exponent == 31 ? (fraction ? NAN : INFINITY)
                                        : float_of_bits((exponent + 127 - 15) << 23 | fraction << 13);
    return bits >> 15 ? -magnitude : magnitude;
}

#define CONVERT(Type, expression)                                                                                      \
    for (size_t i = 0; i < count; i++) {                                                                               \
        Type item;                                                                                                     \
        memcpy(&item, tensor->bytes.data + (first + i) * sizeof item, sizeof item);                                    \
        values[i] = (double)(expression);                                                                              \
    }                                                                                                                  \
    return

static void convert(const TensorRecord *tensor, size_t first, size_t count, double *values) {
    switch (tensor->dtype) {
    case DTYPE_FLOAT16: CONVERT(uint16_t, from_half(item));
    case DTYPE_BFLOAT16: CONVERT(uint16_t, float_of_bits((uint32_t)item << 16));
    case DTYPE_FLOAT32: CONVERT(float, item);
    case DTYPE_FLOAT64: CONVERT(double, item);
    case DTYPE_COMPLEX64: CONVERT(Complex64, hypot((double)item.real, (double)item.imaginary));
    case DTYPE_COMPLEX128: CONVERT(Complex128, hypot((double)item.real, (double)item.imaginary));
    case DTYPE_INT8: CONVERT(int8_t, item);
    case DTYPE_INT16: CONVERT(int16_t, item);
    case DTYPE_INT32: CONVERT(int32_t, item);
    case DTYPE_INT64: CONVERT(int64_t, item);
    case DTYPE_UINT8: CONVERT(uint8_t, item);
    case DTYPE_UINT16: CONVERT(uint16_t, item);
    case DTYPE_UINT32: CONVERT(uint32_t, item);
    case DTYPE_UINT64: CONVERT(uint64_t, item);
    default: CONVERT(uint8_t, item != 0);
    }
}

bool next_block(const TensorRecord *tensor, ElementBlock *block) {
    block->first += block->count;
    block->count = min_size(tensor->elements - block->first, BLOCK_ELEMENTS);
    convert(tensor, block->first, block->count, block->values);
    return block->count > 0;
}

double element_at(const TensorRecord *tensor, size_t index) {
    double value;
    convert(tensor, index, 1, &value);
    return value;
}
