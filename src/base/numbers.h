// Integers that may be unknown, and exact conversion of decimal text.
#pragma once

#include "base/text.h"

#include <stdint.h>

// The null of every int64 in the model. Unknown doubles are NAN.
#define UNKNOWN INT64_MIN

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline size_t min_size(size_t a, size_t b) { return a < b ? a : b; }

// Totals over a damaged file can pass 292 years; they stop at the limit instead of wrapping.
static inline int64_t add_capped(int64_t a, int64_t b) {
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum) || sum == UNKNOWN) return a < 0 ? -INT64_MAX : INT64_MAX;
    return sum;
}

// The decimal number in `text` times 10^scale, rounded to the nearest integer with no floating point. Accepts a
// sign, a fraction and an exponent. UNKNOWN when it is not a number or does not fit.
int64_t parse_scaled(Str text, int scale);

// UNKNOWN unless `text` is digits with an optional minus sign.
int64_t parse_integer(Str text);

// NAN unless `text` is a finite number. Does not depend on the locale.
double parse_real(Str text);

int compare_i64(const void *a, const void *b);
int compare_real(const void *a, const void *b);

// Interpolates between the two nearest of `count` sorted values; `fraction` is 0 to 1. NAN when there are none.
double quantile_of_sorted(const double *values, size_t count, double fraction);

// Both reorder `values`, in time that is linear in their number. UNKNOWN or NAN when there are none.
int64_t median_i64(int64_t *values, size_t count);
double median_real(double *values, size_t count);
