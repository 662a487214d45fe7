// Protocol Buffers' wire format, read in place.
#pragma once

#include "base/text.h"

typedef enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 } WireType;

typedef struct {
    uint32_t number, type;
    uint64_t value; // for WIRE_BYTES, the length
    Str bytes;
} WireField;

// The most bytes that come before a field's payload.
enum { LONGEST_WIRE_HEAD = 20 };

static inline bool wire_take(Str *rest, size_t count) {
    *rest = (Str){rest->data + count, rest->length - count};
    return true;
}

static inline bool wire_varint(Str *rest, uint64_t *value) {
    const uint8_t *bytes = (const uint8_t *)rest->data;
    if (rest->length && bytes[0] < 0x80) return *value = bytes[0], wire_take(rest, 1);
    uint64_t sum = 0;
    for (size_t i = 0; i < rest->length && i < 10; i++) {
        sum |= (uint64_t)(bytes[i] & 0x7F) << 7 * i;
        if (bytes[i] < 0x80) return *value = sum, wire_take(rest, i + 1);
    }
    return false;
}

static inline bool wire_fixed(Str *rest, size_t size, uint64_t *value) {
    *value = 0;
    TRY(rest->length >= size);
    memcpy(value, rest->data, size);
    return wire_take(rest, size);
}

// Takes a field off `rest`, all but the payload of WIRE_BYTES.
static inline bool wire_head(Str *rest, WireField *field) {
    uint64_t tag;
    TRY(wire_varint(rest, &tag) && tag >> 3 && tag <= UINT32_MAX);
    *field = (WireField){.number = (uint32_t)(tag >> 3), .type = tag & 7};
    if (field->type == WIRE_VARINT || field->type == WIRE_BYTES) return wire_varint(rest, &field->value);
    if (field->type == WIRE_64_BITS) return wire_fixed(rest, 8, &field->value);
    return field->type == WIRE_32_BITS && wire_fixed(rest, 4, &field->value);
}

// False at the end, and at a broken field, which stays in `rest`.
static inline bool wire_next(Str *rest, WireField *field) {
    Str after = *rest;
    TRY(wire_head(&after, field));
    if (field->type == WIRE_BYTES) {
        TRY(field->value <= after.length);
        field->bytes = (Str){after.data, field->value};
        wire_take(&after, field->value);
    }
    *rest = after;
    return true;
}

static inline double wire_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
