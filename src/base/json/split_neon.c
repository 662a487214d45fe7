#include "base/json/masks.h"

#include <arm_neon.h>

static inline uint8x16x4_t equal(uint8x16x4_t bytes, uint8_t value) {
    for (int i = 0; i < 4; i++) bytes.val[i] = vceqq_u8(bytes.val[i], vdupq_n_u8(value));
    return bytes;
}

static inline uint8x16x4_t in_range(uint8x16x4_t bytes, uint8_t first, uint8_t count) {
    for (int i = 0; i < 4; i++) bytes.val[i] = vcltq_u8(vsubq_u8(bytes.val[i], vdupq_n_u8(first)), vdupq_n_u8(count));
    return bytes;
}

static inline uint8x16x4_t either(uint8x16x4_t a, uint8x16x4_t b) {
    for (int i = 0; i < 4; i++) a.val[i] = vorrq_u8(a.val[i], b.val[i]);
    return a;
}

// NEON has no move-mask: give each lane its bit's weight, then add neighbours until eight bytes remain.
static inline uint64_t bits(uint8x16x4_t lanes) {
    uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(UINT64_C(0x8040201008040201)));
    for (int i = 0; i < 4; i++) lanes.val[i] = vandq_u8(lanes.val[i], weights);
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(lanes.val[0], lanes.val[1]), vpaddq_u8(lanes.val[2], lanes.val[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
}

static inline Masks classify(const char *block) {
    uint8x16x4_t bytes = vld1q_u8_x4((const uint8_t *)block);
    return (Masks){
        .quote = bits(equal(bytes, '"')),
        .backslash = bits(equal(bytes, '\\')),
        .colon = bits(equal(bytes, ':')),
        .open = bits(equal(bytes, '{')),
        .close = bits(equal(bytes, '}')),
        .space = bits(either(either(equal(bytes, ' '), equal(bytes, '\r')), in_range(bytes, '\t', 2))),
        .control = bits(in_range(bytes, 0, 0x20)),
        .number_start = bits(either(in_range(bytes, '0', 10), equal(bytes, '-'))),
    };
}

static inline uint64_t prefix_xor(uint64_t mask) { return shifted_prefix_xor(mask); }

static inline size_t number_length(const char *at) { return scalar_number_length(at); }

#include "base/json/split_body.h"

SplitResult json_split_neon(JsonSplit *split, Str text) { return split_object(split, text); }
