// Built with AVX2, BMI and CLMUL enabled; called only after the processor has been checked for them.
#include "base/json/masks.h"

#include <immintrin.h>

static inline __m256i equal(__m256i bytes, char value) { return _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(value)); }

static inline __m256i at_most(__m256i bytes, char limit) {
    return _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, _mm256_set1_epi8(limit)), bytes);
}

static inline __m256i spaces(__m256i bytes) {
    // The four spaces differ in their low four bits, so each looks itself up.
    __m128i table = _mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', 0, 0, '\r', 0, 0);
    return _mm256_cmpeq_epi8(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(table), bytes), bytes);
}

static inline __m256i number_starts(__m256i bytes) {
    return _mm256_or_si256(at_most(_mm256_sub_epi8(bytes, _mm256_set1_epi8('0')), 9), equal(bytes, '-'));
}

static inline uint64_t bits(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(high) << 32;
}

static inline Masks classify(const char *block) {
    __m256i low = _mm256_loadu_si256((const void *)block), high = _mm256_loadu_si256((const void *)(block + 32));
    return (Masks){
        .quote = bits(equal(low, '"'), equal(high, '"')),
        .backslash = bits(equal(low, '\\'), equal(high, '\\')),
        .colon = bits(equal(low, ':'), equal(high, ':')),
        .open = bits(equal(low, '{'), equal(high, '{')),
        .close = bits(equal(low, '}'), equal(high, '}')),
        .space = bits(spaces(low), spaces(high)),
        .control = bits(at_most(low, 0x1F), at_most(high, 0x1F)),
        .number_start = bits(number_starts(low), number_starts(high)),
    };
}

static inline uint64_t prefix_xor(uint64_t mask) {
    return (uint64_t)_mm_cvtsi128_si64(_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)mask), _mm_set1_epi8(-1), 0));
}

static inline size_t number_length(const char *at) {
    __m256i bytes = _mm256_loadu_si256((const void *)at);
    __m256i marks = _mm256_or_si256(equal(bytes, '.'), equal(bytes, '+'));
    __m256i exponents = equal(_mm256_or_si256(bytes, _mm256_set1_epi8(0x20)), 'e');
    uint32_t others =
        ~(uint32_t)_mm256_movemask_epi8(_mm256_or_si256(number_starts(bytes), _mm256_or_si256(marks, exponents)));
    return others ? (size_t)__builtin_ctz(others) : scalar_number_length(at);
}

#include "base/json/split_body.h"

SplitResult json_split_avx2(JsonSplit *split, Str text) { return split_object(split, text); }
