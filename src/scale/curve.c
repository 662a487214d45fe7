#include "scale/curve.h"

#include <math.h>

enum { FIXED, DIVIDED, GROWING, TERMS };

// Two runs of one job differ by about this. A few sizes cannot show so, and it weighs as much as this many would.
#define USUAL_NOISE 0.025
#define NOISE_WEIGHT 3.0
// Beyond the measured sizes the curve may bend in ways that they do not show: by so much for each doubling, if that
// is to more workers, and by less to fewer.
#define BEND_UP 0.12
#define BEND_DOWN 0.06

static double term(size_t which, Growth growth, double workers) {
    if (which != GROWING) return which == FIXED ? 1 : 1 / workers;
    return growth == GROWS_BY_LOG ? log2(workers) : growth == GROWS_LINEARLY ? workers : 0;
}

static double time_at(const Fit *fit, double workers) {
    return fit->fixed + fit->divided / workers + fit->growing * term(GROWING, fit->growth, workers);
}

// The normal equations of the relative errors, for the terms in `used`. The last column is their right-hand side.
static void set_up(const ScalingCurve *curve, Growth growth, unsigned used, double system[TERMS][TERMS + 1]) {
    for (size_t i = 0; i < TERMS; i++) {
        for (size_t j = 0; j <= TERMS; j++) system[i][j] = i == j && !(used >> i & 1);
        for (size_t at = 0; at < curve->count && used >> i & 1; at++) {
            Timing timing = curve->timings[at];
            double weight = term(i, growth, timing.workers) / timing.time;
            for (size_t j = 0; j < TERMS; j++)
                if (used >> j & 1) system[i][j] += weight * term(j, growth, timing.workers) / timing.time;
            system[i][TERMS] += weight;
        }
    }
}

// Leaves the solution in the last column. The matrix is positive definite, so it needs no pivoting.
static void solve(double system[TERMS][TERMS + 1]) {
    for (size_t i = 0; i < TERMS; i++) {
        double pivot = system[i][i];
        for (size_t j = 0; j <= TERMS; j++) system[i][j] /= pivot;
        for (size_t row = 0; row < TERMS; row++) {
            double factor = row == i ? 0 : system[row][i];
            for (size_t j = 0; j <= TERMS; j++) system[row][j] -= factor * system[i][j];
        }
    }
}

// With three terms, least squares with no negative coefficient is the best of the subsets that give none.
static Fit fit_with(const ScalingCurve *curve, Growth growth) {
    Fit best = {.growth = growth, .squares = INFINITY};
    for (unsigned used = 1; used < 1u << (growth == GROWS_NOT ? GROWING : TERMS); used++) {
        double system[TERMS][TERMS + 1];
        set_up(curve, growth, used, system);
        solve(system);
        Fit fit = {growth, system[FIXED][TERMS], system[DIVIDED][TERMS], system[GROWING][TERMS], 0};
        for (size_t i = 0; i < curve->count; i++)
            fit.squares += pow(time_at(&fit, curve->timings[i].workers) / curve->timings[i].time - 1, 2);
        bool is_allowed = fit.fixed >= 0 && fit.divided >= 0 && fit.growing >= 0 && fit.fixed + fit.divided > 0;
        if (is_allowed && fit.squares < best.squares) best = fit;
    }
    return best;
}

ScalingCurve fit_curve(const Timing *timings, size_t count) {
    ScalingCurve curve = {.timings = timings, .count = count};
    for (Growth growth = 0; growth < GROWTH_COUNT; growth++) curve.fits[growth] = fit_with(&curve, growth);
    double plain = curve.fits[GROWS_NOT].squares, by_log = curve.fits[GROWS_BY_LOG].squares,
           linear = curve.fits[GROWS_LINEARLY].squares;
    // Where both fit, as any three sizes allow, the milder is chosen. The interval holds the other.
    Growth better = linear < by_log - USUAL_NOISE * USUAL_NOISE ? GROWS_LINEARLY : GROWS_BY_LOG;
    bool misses = plain > (double)(count - 2) * pow(2 * USUAL_NOISE, 2);
    curve.chosen = misses && curve.fits[better].squares < plain / 2 ? better : GROWS_NOT;
    return curve;
}

// The variance of Amdahl's fit at a size, in units of that of one measurement there.
static double leverage(const ScalingCurve *curve, double workers, double time) {
    double system[TERMS][TERMS + 1];
    set_up(curve, GROWS_NOT, 1u << FIXED | 1u << DIVIDED, system);
    for (size_t i = 0; i < TERMS; i++) system[i][TERMS] = term(i, GROWS_NOT, workers) / time;
    solve(system);
    return fmax((system[FIXED][TERMS] + system[DIVIDED][TERMS] / workers) / time, 0);
}

Forecast forecast_time(const ScalingCurve *curve, double workers) {
    const Fit *fit = &curve->fits[curve->chosen];
    double likely = time_at(fit, workers), least = likely, most = likely;
    for (const Fit *other = curve->fits; other < curve->fits + GROWTH_COUNT; other++) {
        // Where nothing shows growth, the steepest kind would only magnify noise; BEND_UP allows for it.
        bool is_farfetched = other->growth == GROWS_LINEARLY && curve->chosen == GROWS_NOT;
        if (is_farfetched || other->squares > fit->squares + pow(2 * USUAL_NOISE, 2)) continue;
        least = fmin(least, time_at(other, workers));
        most = fmax(most, time_at(other, workers));
    }
    double freedom = (double)curve->count - (curve->chosen == GROWS_NOT ? 2 : 3) + NOISE_WEIGHT;
    double variance = (fit->squares + NOISE_WEIGHT * USUAL_NOISE * USUAL_NOISE) / freedom;
    // Student's bound for 95%, to within 2% from three degrees of freedom on.
    double bound = 1.96 + 2.4 / freedom + 3.6 / (freedom * freedom);
    double noise = bound * sqrt(variance * (1 + leverage(curve, workers, likely)));
    double above = fmax(log2(workers / curve->timings[curve->count - 1].workers), 0);
    double below = fmax(log2(curve->timings[0].workers / workers), 0);
    return (Forecast){likely, least / exp(hypot(noise, BEND_DOWN * (above + below))),
                      most * exp(hypot(noise, BEND_UP * above + BEND_DOWN * below))};
}
