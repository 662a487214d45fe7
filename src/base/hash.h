// Fast hashes. None is meant to resist an attacker.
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

static inline uint64_t hash_u64(uint64_t value) { return hash_fold(value ^ HASH_ROOT_3, HASH_GOLDEN); }

// xxHash, for tables in memory and for cache keys.
uint64_t hash_bytes(const void *data, size_t length);

// For names and ids in run folders. Runs of earlier releases hold its values, so it and hash_u64 must never change.
uint64_t stored_hash(const void *data, size_t length);
