// What sort of work a kernel does, judged by its name.
#pragma once

#include "base/text.h"

// A matrix product or convolution in 32-bit floats, on the ordinary cores.
bool is_plain_fp32_arithmetic(Str kernel);

// A variant that a library falls back on when rows do not start at multiples of 16 bytes.
bool is_unaligned_variant(Str kernel);

// Its time is mostly that of the network, and of waiting for peers.
static inline bool is_collective_kernel(Str kernel) { return str_has_any(kernel, "nccl rccl msccl"); }
