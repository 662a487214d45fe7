#include "base/numbers.h"

#include "base/hash.h"

#include <math.h>

// A number as digits × 10^exponent. Digits that do not fit only decide the rounding.
typedef struct {
    uint64_t digits;
    int64_t exponent;
    bool negative, round_up;
} Decimal;

static bool read_exponent(const char *at, const char *end, int64_t *exponent) {
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) at++;
    if (at == end) return false;
    int64_t value = 0;
    for (; at < end; at++) {
        if (!is_digit(*at)) return false;
        if (value < 100000) value = value * 10 + (*at - '0');
    }
    *exponent += negative ? -value : value;
    return true;
}

static bool read_decimal(Str text, Decimal *number) {
    if (text.length == 0) return false;
    const char *at = text.data, *end = text.data + text.length;
    *number = (Decimal){.negative = *at == '-'};
    if (*at == '-' || *at == '+') at++;
    bool any = false, in_fraction = false, full = false;
    for (; at < end && (is_digit(*at) || (*at == '.' && !in_fraction)); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        any = true;
        if (number->digits < UINT64_C(1000000000000000000)) {
            number->digits = number->digits * 10 + (uint64_t)(*at - '0');
            number->exponent -= in_fraction;
        } else {
            if (!full) number->round_up = *at >= '5';
            full = true;
            number->exponent += !in_fraction;
        }
    }
    if (!any) return false;
    return at == end || ((*at == 'e' || *at == 'E') && read_exponent(at + 1, end, &number->exponent));
}

int64_t parse_scaled(Str text, int scale) {
    Decimal number;
    if (!read_decimal(text, &number)) return UNKNOWN;
    uint64_t value = number.digits;
    int64_t shift = number.exponent + scale;
    bool round_up = number.round_up;
    for (; shift > 0 && value; shift--)
        if (__builtin_mul_overflow(value, 10, &value)) return UNKNOWN;
    for (; shift < 0 && (value || round_up); shift++) {
        round_up = value % 10 >= 5;
        value /= 10;
    }
    if (value >= INT64_MAX) return UNKNOWN;
    value += round_up;
    return number.negative ? -(int64_t)value : (int64_t)value;
}

int64_t parse_integer(Str text) {
    for (size_t i = 0; i < text.length; i++)
        if (!is_digit(text.data[i]) && (i > 0 || text.data[i] != '-')) return UNKNOWN;
    return parse_scaled(text, 0);
}

double parse_real(Str text) {
    Decimal number;
    if (!read_decimal(text, &number)) return NAN;
    static const double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9};
    int64_t places = llabs(number.exponent);
    double power = places < (int64_t)COUNT_OF(powers) ? powers[places] : pow(10, (double)places);
    double value = number.exponent < 0 ? (double)number.digits / power : (double)number.digits * power;
    if (!isfinite(value)) return NAN;
    return number.negative ? -value : value;
}

int compare_i64(const void *a, const void *b) { return COMPARE(*(const int64_t *)a, *(const int64_t *)b); }

int compare_real(const void *a, const void *b) { return COMPARE(*(const double *)a, *(const double *)b); }

double quantile_of_sorted(const double *values, size_t count, double fraction) {
    if (count == 0) return NAN;
    double position = fraction * (double)(count - 1);
    size_t below = (size_t)position;
    if (below + 1 >= count) return values[count - 1];
    return values[below] + (position - (double)below) * (values[below + 1] - values[below]);
}

// Defines a quickselect, which puts the value of rank `wanted` in its place, with none greater before it.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_SELECT(name, Item)                                                                                      \
    static Item name(Item *values, size_t count, size_t wanted) {                                                      \
        ptrdiff_t low = 0, high = (ptrdiff_t)count - 1, place = (ptrdiff_t)wanted;                                     \
        for (uint64_t round = 0; low < high; round++) {                                                                \
            Item pivot = values[low + (ptrdiff_t)(hash_u64(round) % (uint64_t)(high - low + 1))];                      \
            ptrdiff_t left = low, right = high;                                                                        \
            while (left <= right) {                                                                                    \
                while (values[left] < pivot) left++;                                                                   \
                while (pivot < values[right]) right--;                                                                 \
                if (left > right) break;                                                                               \
                Item moved = values[left];                                                                             \
                values[left++] = values[right];                                                                        \
                values[right--] = moved;                                                                               \
            }                                                                                                          \
            if (right < place) low = left;                                                                             \
            if (place < left) high = right;                                                                            \
        }                                                                                                              \
        return values[wanted];                                                                                         \
    }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_SELECT(select_i64, int64_t)
DEFINE_SELECT(select_real, double)

int64_t median_i64(int64_t *values, size_t count) {
    if (count == 0) return UNKNOWN;
    int64_t high = select_i64(values, count, count / 2), low = count % 2 ? high : values[0];
    for (size_t i = 0; i < count / 2; i++) low = max_i64(low, values[i]);
    return low + (int64_t)(((uint64_t)high - (uint64_t)low) / 2);
}

double median_real(double *values, size_t count) {
    if (count == 0) return NAN;
    double high = select_real(values, count, count / 2), low = count % 2 ? high : values[0];
    for (size_t i = 0; i < count / 2; i++) low = values[i] > low ? values[i] : low;
    return low + (high - low) / 2;
}
