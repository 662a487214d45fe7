// TFRecord framing, and the events in it that hold a tensor. All of it works on bytes in memory.
#pragma once

#include "model/tensors.h"

typedef struct {
    Str name;
    int64_t time;            // nanoseconds since 1970, or UNKNOWN
    int64_t step, mode_step; // the latter may be UNKNOWN
    uint32_t mode, dtype;
    size_t dimensions, elements;
    int64_t sizes[MOST_TENSOR_DIMENSIONS];
    Str bytes; // little-endian, in C order and not aligned; for strings, what take_tensor_string takes
} TensorRecord;

// Whether `bytes` start with the header of a record. If so, `length` is that of the whole record, which may be longer.
bool has_record_header(Str bytes, uint64_t *length);

// Parses exactly one record, and points into it. Returns NULL, or what is wrong: "has a wrong checksum".
const char *parse_tensor_record(Str record, TensorRecord *tensor);

// Takes the next element off the bytes of a tensor of strings.
bool take_tensor_string(Str *rest, Str *element);
