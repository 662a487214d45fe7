// The arithmetic in matrix products, convolutions and attention, from their recorded shapes.
#pragma once

#include "model/capture.h"

typedef struct {
    double flops;       // a multiply-add counts as two; NAN for other operators and when shapes are missing
    int element_size;   // of the operands, or 0
    char unaligned[96]; // the sizes that are not multiples of 8, such as "n=1001 k=77"
    bool knows_alignment;
} Arithmetic;

// For any span of this label; shapes do not vary within one.
Arithmetic count_arithmetic(const Capture *capture, uint32_t row);

// The maker's dense peak in FLOP/s for operands of this size; NAN when unknown. 32-bit operands reach the higher
// TF32 figure only on Tensor Cores.
double peak_flops(const Capture *capture, const Device *device, int element_size, bool on_tensor_cores);
