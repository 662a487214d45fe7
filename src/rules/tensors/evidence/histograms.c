#include "rules/tensors/evidence/histograms.h"

static double total_of(const float *counts, size_t bins) {
    double total = 0;
    for (size_t i = 0; i < bins; i++) total += counts[i];
    return total;
}

double share_below(const TensorSearch *search, const TensorFigures *figures, double value) {
    const float *counts = numbers_of(search, figures->histogram);
    size_t bins = figures->histogram.count;
    double below = 0;
    for (size_t i = 0; i < bins; i++) {
        double low = bin_edge(figures, bins, i), high = bin_edge(figures, bins, i + 1);
        below += counts[i] * (value > high ? 1 : value > low ? (value - low) / (high - low) : 0);
    }
    return bins ? below / total_of(counts, bins) : NAN;
}

double histogram_quantile(const TensorSearch *search, const TensorFigures *figures, double fraction) {
    const float *counts = numbers_of(search, figures->histogram);
    size_t bins = figures->histogram.count;
    double rest = fraction * total_of(counts, bins);
    for (size_t i = 0; i < bins; rest -= counts[i++]) {
        double low = bin_edge(figures, bins, i), high = bin_edge(figures, bins, i + 1);
        if (counts[i] > 0 && rest <= counts[i]) return low + (high - low) * rest / counts[i];
    }
    return NAN;
}
