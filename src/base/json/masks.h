// What the splitter needs to know of a 64-byte block, and the plain C versions of its helpers.
#pragma once

#include "base/text.h"

typedef struct {
    uint64_t quote, backslash, colon, open, close;
    uint64_t space;        // the four that JSON allows
    uint64_t control;      // below 0x20
    uint64_t number_start; // a digit or a minus sign
} Masks;

static inline uint64_t shifted_prefix_xor(uint64_t bits) {
    for (unsigned shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
    return bits;
}

static inline size_t scalar_number_length(const char *at) {
    size_t length = 0;
    for (char c = at[0]; is_digit(c) || c == '.' || c == '-' || c == '+' || (c | 0x20) == 'e'; c = at[length]) length++;
    return length;
}
