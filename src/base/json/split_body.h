// The splitter itself, compiled once for each instruction set. The including file defines three functions first:
//   Masks classify(const char *block)     one bit for each of 64 bytes
//   uint64_t prefix_xor(uint64_t bits)    bit i is the parity of bits 0 to i
//   size_t number_length(const char *at)  the run of characters that a number can hold
#pragma once

#include "base/input_limits.h"
#include "base/json/split.h"

// Bits of the characters that follow an unescaped backslash. Backslashes are rare, so a loop is cheapest.
static inline uint64_t escaped_bits(uint64_t backslashes, uint64_t *carry) {
    uint64_t escaped = *carry;
    *carry = 0;
    for (backslashes &= ~escaped; backslashes; backslashes &= ~escaped) {
        uint64_t lowest = backslashes & -backslashes;
        *carry = lowest >> 63;
        escaped |= lowest << 1;
        backslashes ^= lowest;
    }
    return escaped;
}

// Whole 32-byte moves are much faster than exact ones; both sides are padded for the excess.
static inline char *copy_loosely(char *to, const char *from, size_t length) {
    size_t at = 0;
    do {
        memcpy(to + at, from + at, 32);
        at += 32;
    } while (at < length);
    return to + length;
}

static inline SplitResult split_object(JsonSplit *split, Str text) {
    uint64_t in_string_carry = 0, escape_carry = 0, after_colon_carry = 0;
    size_t depth = 0, copied = 0, written = 0, numbers = 0;
    for (size_t block = 0; block < text.length; block += 64) {
        if (!vec_reserve(split->arena, &split->skeleton, block + 256) ||
            !vec_reserve(split->arena, &split->numbers, numbers + 64))
            return SPLIT_NO_MEMORY;
        Masks masks = classify(text.data + block);
        uint64_t within = text.length - block >= 64 ? UINT64_MAX : (UINT64_C(1) << (text.length - block)) - 1;
        if (masks.backslash | escape_carry) masks.quote &= ~escaped_bits(masks.backslash, &escape_carry);
        uint64_t in_string = prefix_xor(masks.quote) ^ in_string_carry;
        in_string_carry = 0 - (in_string >> 63);

        size_t end = 0;
        for (uint64_t braces = (masks.open | masks.close) & ~in_string & within; braces; braces &= braces - 1) {
            uint64_t lowest = braces & -braces;
            depth += masks.open & lowest ? 1 : SIZE_MAX;
            if (depth == 0) {
                end = block + (size_t)__builtin_ctzll(lowest) + 1;
                within = lowest | (lowest - 1);
                break;
            }
        }
        if (masks.control & (in_string | ~masks.space) & within || depth > DEEPEST_JSON) return SPLIT_INVALID;

        // Adding carries each bit that follows a colon through any spaces, to the first character of the value.
        uint64_t colons = masks.colon & ~in_string, sum;
        bool overflow = __builtin_add_overflow(masks.space, colons << 1 | after_colon_carry, &sum);
        after_colon_carry = colons >> 63 | overflow;
        char *out = split->skeleton.items + written;
        Str *number = split->numbers.items + numbers;
        for (uint64_t starts = sum & masks.number_start & within; starts; starts &= starts - 1) {
            size_t start = block + (size_t)__builtin_ctzll(starts), length = number_length(text.data + start);
            out = copy_loosely(out, text.data + copied, start - copied);
            *out++ = JSON_HOLE;
            *number++ = (Str){text.data + start, length};
            copied = start + length;
        }
        numbers = (size_t)(number - split->numbers.items);
        if (end) out = copy_loosely(out, text.data + copied, end - copied);
        written = (size_t)(out - split->skeleton.items);
        if (end) {
            split->skeleton.count = written;
            split->numbers.count = numbers;
            split->length = end;
            return SPLIT_DONE;
        }
    }
    return SPLIT_UNFINISHED;
}
