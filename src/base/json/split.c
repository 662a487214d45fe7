#include "base/hash.h"
#include "base/json/masks.h"

// The portable splitter tests eight bytes at a time in an ordinary register.
#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static inline uint64_t bytes_below(uint64_t word, unsigned limit) {
    uint64_t top_bits = ~(((word & EACH_BYTE(0x7F)) + EACH_BYTE(0x80 - limit)) | word) & EACH_BYTE(0x80);
    return (top_bits >> 7) * UINT64_C(0x0102040810204080) >> 56;
}

static inline uint64_t bytes_equal(uint64_t word, unsigned char value) {
    return bytes_below(word ^ EACH_BYTE(value), 1);
}

static inline Masks classify(const char *block) {
    Masks masks = {0};
    for (unsigned at = 0; at < 64; at += 8) {
        uint64_t word = load_u64(block + at);
        masks.quote |= bytes_equal(word, '"') << at;
        masks.backslash |= bytes_equal(word, '\\') << at;
        masks.colon |= bytes_equal(word, ':') << at;
        masks.open |= bytes_equal(word, '{') << at;
        masks.close |= bytes_equal(word, '}') << at;
        masks.space |=
            (bytes_equal(word, ' ') | bytes_equal(word, '\t') | bytes_equal(word, '\n') | bytes_equal(word, '\r'))
            << at;
        masks.control |= bytes_below(word, 0x20) << at;
        masks.number_start |= (bytes_below(word ^ EACH_BYTE('0'), 10) | bytes_equal(word, '-')) << at;
    }
    return masks;
}

static inline uint64_t prefix_xor(uint64_t bits) { return shifted_prefix_xor(bits); }

static inline size_t number_length(const char *at) { return scalar_number_length(at); }

#include "base/json/split_body.h"

SplitResult json_split_portable(JsonSplit *split, Str text) { return split_object(split, text); }

JsonSplitter json_best_splitter(void) {
    if (str_is(str(getenv("STEPSCOPE_SIMD")), "off")) return json_split_portable;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("pclmul"))
        return json_split_avx2;
    return json_split_portable;
#elif defined(__aarch64__)
    return json_split_neon;
#else
    return json_split_portable;
#endif
}
