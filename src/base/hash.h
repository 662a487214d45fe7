// A fast hash for tables in memory and for cache keys. It is not meant to resist an attacker.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t load_u64(const void *bytes) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static inline uint64_t hash_fold(uint64_t a, uint64_t b) {
    __extension__ unsigned __int128 product = (unsigned __int128)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

#define HASH_GOLDEN UINT64_C(0x9E3779B97F4A7C15)
#define HASH_ROOT_3 UINT64_C(0xBB67AE8584CAA73B)
#define HASH_ROOT_5 UINT64_C(0x3C6EF372FE94F82B)

static inline uint64_t hash_u64(uint64_t value) { return hash_fold(value ^ HASH_ROOT_3, HASH_GOLDEN); }

static inline uint64_t hash_bytes(const void *data, size_t length) {
    const char *bytes = data;
    char padded[32] = {0};
    uint64_t left = HASH_ROOT_5 + length, right = HASH_GOLDEN;
    const char *last = padded;
    if (length >= sizeof padded)
        last = bytes + length - sizeof padded;
    else if (length)
        memcpy(padded, bytes, length);
    for (size_t at = 0; at + sizeof padded < length; at += sizeof padded) {
        left = hash_fold(load_u64(bytes + at) ^ HASH_ROOT_3, load_u64(bytes + at + 8) ^ left);
        right = hash_fold(load_u64(bytes + at + 16) ^ HASH_ROOT_5, load_u64(bytes + at + 24) ^ right);
    }
    left = hash_fold(load_u64(last) ^ HASH_ROOT_3, load_u64(last + 8) ^ left);
    right = hash_fold(load_u64(last + 16) ^ HASH_ROOT_5, load_u64(last + 24) ^ right);
    return hash_fold(left ^ HASH_GOLDEN, right ^ HASH_ROOT_3);
}
