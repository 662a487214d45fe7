#include "base/hash.h"

// Compiled in, since libstepscope-record links libc alone.
#define XXH_INLINE_ALL
#include <xxhash.h>

#define HASH_ROOT_5 UINT64_C(0x3C6EF372FE94F82B)

uint64_t hash_bytes(const void *data, size_t length) { return XXH3_64bits(data, length); }

uint64_t stored_hash(const void *data, size_t length) {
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
