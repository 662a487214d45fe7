// The figures of a tensor in the host's memory, in one pass where a framework's operators would take twenty.
#include "annotate/tensor_api.h"

#include <math.h>

enum { LANES = 4, BATCH = 1024 };

// Sums are of the distance from one of the elements, so that the variance keeps its digits beside a large mean.
typedef struct {
    double min[LANES], max[LANES], sum[LANES], squares[LANES], l1[LANES], zeros[LANES];
} ElementSums;

typedef struct {
    const void *elements;
    size_t count, size;
} Elements;

static double element(Elements all, size_t i) {
    return all.size == sizeof(float) ? ((const float *)all.elements)[i] : ((const double *)all.elements)[i];
}

static inline void add_one(ElementSums *totals, size_t lane, double value, double origin) {
    totals->min[lane] = value < totals->min[lane] ? value : totals->min[lane];
    totals->max[lane] = value > totals->max[lane] ? value : totals->max[lane];
    totals->sum[lane] += value - origin;
    totals->squares[lane] += (value - origin) * (value - origin);
    totals->l1[lane] += fabs(value);
    totals->zeros[lane] += value == 0 ? 1 : 0;
}

// False, with the totals as they were, unless all are finite. It has no branch, so the compiler vectorizes it.
static bool add_finite_batch(ElementSums *totals, Elements all, size_t first, double origin) {
    double batch[BATCH], l1 = 0;
    for (size_t i = 0; i < BATCH; i++) batch[i] = element(all, first + i);
    ElementSums next = *totals;
    for (size_t i = 0; i < BATCH; i += LANES)
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++) add_one(&next, lane, batch[i + lane], origin);
    for (size_t lane = 0; lane < LANES; lane++) l1 += next.l1[lane];
    if (isfinite(l1)) *totals = next;
    return isfinite(l1);
}

static void add_all(Elements all, double origin, ElementSums *totals, TensorSummary *summary) {
    for (size_t first = 0; first < all.count; first += BATCH) {
        if (all.count - first >= BATCH && add_finite_batch(totals, all, first, origin)) {
            summary->finite += BATCH;
            continue;
        }
        for (size_t i = first; i < all.count && i < first + BATCH; i++) {
            double value = element(all, i);
            summary->nans += isnan(value) != 0;
            summary->finite += isfinite(value) != 0;
            if (isfinite(value)) add_one(totals, 0, value, origin);
        }
    }
}

static void count_bins(Elements all, TensorSummary *summary) {
    // An odd stride, which does not fall into step with rows whose length is a power of two.
    size_t stride = ((all.count + HISTOGRAM_SAMPLE - 1) / HISTOGRAM_SAMPLE) | 1, counts[SUMMARY_BINS] = {0};
    double width = summary->max - summary->min, scale = width > 0 ? SUMMARY_BINS / width : 0;
    for (size_t i = 0; i < all.count; i += stride) {
        double value = element(all, i), place = (value - summary->min) * scale;
        if (isfinite(value)) counts[place < SUMMARY_BINS ? (int)place : SUMMARY_BINS - 1]++;
    }
    for (size_t i = 0; i < SUMMARY_BINS; i++) summary->bins[i] = (double)counts[i];
}

static void summarize(Elements all, TensorSummary *summary) {
    double origin = NAN, sum = 0, squares = 0;
    for (size_t i = 0; i < all.count && !isfinite(origin); i++) origin = element(all, i);
    ElementSums totals = {0};
    for (size_t lane = 0; lane < LANES; lane++) totals.min[lane] = totals.max[lane] = origin;
    *summary = (TensorSummary){.min = origin, .max = origin};
    add_all(all, origin, &totals, summary);
    if (summary->finite == 0) return;
    for (size_t lane = 0; lane < LANES; lane++) {
        if (totals.min[lane] < summary->min) summary->min = totals.min[lane];
        if (totals.max[lane] > summary->max) summary->max = totals.max[lane];
        sum += totals.sum[lane];
        squares += totals.squares[lane];
        summary->l1 += totals.l1[lane];
        summary->zeros += totals.zeros[lane];
    }
    double shift = sum / summary->finite, variance = squares / summary->finite - shift * shift;
    summary->mean = origin + shift;
    summary->variance = variance < 0 ? 0 : variance;
    count_bins(all, summary);
}

#if defined(__x86_64__)
// The same code, compiled for wider vectors.
__attribute__((target("avx2"), flatten)) static void summarize_floats_avx2(const void *elements, size_t count,
                                                                           TensorSummary *summary) {
    summarize((Elements){elements, count, sizeof(float)}, summary);
}
#endif

void stepscope_private_summarize(const void *elements, size_t count, size_t size, TensorSummary *summary) {
#if defined(__x86_64__)
    if (size == sizeof(float) && __builtin_cpu_supports("avx2")) {
        summarize_floats_avx2(elements, count, summary);
        return;
    }
#endif
    summarize((Elements){elements, count, size}, summary);
}
