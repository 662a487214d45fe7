#include "rules/sagemaker/common.h"

enum { INCREASE = 1, PATIENCE, WINDOW };

// A rise must be this many standard errors, as the best of many places is taken.
#define LEAST_ERRORS 5

typedef struct {
    const GpuSeries *gpu;
    double before, after; // the means of two windows in a row
} Rise;

// The running sums of the values that are known, and the spread of their noise.
static bool sum_up(const RuleContext *context, const GpuSeries *gpu, RealVec *sums, double *noise) {
    const double *values = series_values(context, gpu, "memory");
    double squares = 0, last = NAN;
    TRY(values && vec_push(context->arena, sums, 0));
    for (size_t i = 0; i < gpu->rows.count; i++) {
        if (isnan(values[i])) continue;
        double sum = vec_last(sums) + values[i];
        TRY(vec_push(context->arena, sums, sum));
        if (!isnan(last)) squares += (values[i] - last) * (values[i] - last);
        last = values[i];
    }
    *noise = sqrt(squares / 2 / (double)sums->count);
    return true;
}

static double mean_between(const RealVec *sums, size_t start, size_t end) {
    return (sums->items[end] - sums->items[start]) / (double)(end - start);
}

static bool find_rise(const RuleContext *context, const GpuSeries *gpu, Rise *largest) {
    RealVec sums = {0};
    double noise, least = context->parameters[INCREASE];
    TRY(sum_up(context, gpu, &sums, &noise));
    size_t window = (size_t)context->parameters[WINDOW], count = sums.count - 1;
    for (size_t at = window; at + window <= count; at++) {
        Rise rise = {gpu, mean_between(&sums, at - window, at), mean_between(&sums, at, at + window)};
        // What falls back again, or is within the noise, is fluctuation.
        double lasting = fmin(mean_between(&sums, at, count), mean_between(&sums, count - window, count)) -
                         mean_between(&sums, 0, at);
        double error = noise * sqrt(1 / (double)at + 1 / (double)(count - at));
        if (rise.after - rise.before > fmax(least, largest->after - largest->before) &&
            lasting > fmax(least, LEAST_ERRORS * error))
            *largest = rise;
    }
    return true;
}

static bool check(RuleContext *context) {
    GpuSeriesList gpus;
    Rise rise = {0};
    TRY(list_gpus(context, context->parameters[PATIENCE], &gpus));
    for (size_t i = 0; i < gpus.count; i++) TRY(find_rise(context, &gpus.items[i], &rise));
    if (!rise.gpu) return true;
    const char *source = name_source(context, rise.gpu->host, rise.gpu->device);
    TRY(source);
    Finding finding = {
        .cause = "memory_growth",
        .summary = text_format(context->arena, "The memory use of %s rose from %.0f%% to %.0f%%, and stayed up", source,
                               rise.before, rise.after),
        .action = "If that was not the start of training, look for tensors that the loop keeps",
        .reason = "further rises would end in running out of memory",
        .evidence = {
            {"increase", real(rise.after - rise.before)}, {"before", real(rise.before)}, {"after", real(rise.after)}}};
    return fire_on_gpu(context, rise.gpu, 0, finding);
}

const Rule gpu_memory_increase_rule = {
    .name = "GPUMemoryIncrease",
    .help = "a GPU's memory use rises and stays up",
    .view = "gpu_load",
    .whole_views = "gpu_load",
    .needs_no_ranks = true,
    .parameters = {SCAN_INTERVAL_PARAMETER,
                   PERCENT_PARAMETER("increase", 5, "points by which a window's mean must top that of the one before"),
                   PATIENCE_PARAMETER,
                   {"window", 10, 1, 1e9, "readings in a window"}},
    .check = check};
