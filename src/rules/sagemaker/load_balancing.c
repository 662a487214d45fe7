#include "rules/sagemaker/common.h"

enum { THRESHOLD = 1, PATIENCE };
enum { BINS = 50 };

typedef struct {
    double shares[BINS], mean;
} Histogram;

static bool count_loads(const RuleContext *context, const GpuSeries *gpu, Histogram *histogram) {
    const double *load = series_values(context, gpu, "utilization");
    TRY(load);
    for (size_t i = 0; i < gpu->rows.count; i++) {
        histogram->shares[(size_t)fmin(fmax(load[i] * BINS / 100, 0), BINS - 1)] += 1 / (double)gpu->rows.count;
        histogram->mean += load[i] / (double)gpu->rows.count;
    }
    return true;
}

static double jensen_shannon_distance(const Histogram *a, const Histogram *b) {
    double divergence = 0;
    for (size_t bin = 0; bin < BINS; bin++) {
        double p = a->shares[bin], q = b->shares[bin], middle = (p + q) / 2;
        divergence += (p > 0 ? p * log(p / middle) : 0) + (q > 0 ? q * log(q / middle) : 0);
    }
    return sqrt(fmax(divergence / 2, 0));
}

static bool check(RuleContext *context) {
    GpuSeriesList gpus;
    TRY(list_gpus(context, context->parameters[PATIENCE], &gpus));
    Histogram *histograms = arena_new(context->arena, Histogram, gpus.count);
    TRY(histograms);
    double farthest = context->parameters[THRESHOLD];
    size_t busier = 0, idler = 0;
    for (size_t i = 0; i < gpus.count; i++) {
        TRY(count_loads(context, &gpus.items[i], &histograms[i]));
        for (size_t j = 0; j < i; j++) {
            if (!str_equal(gpus.items[i].host, gpus.items[j].host)) continue;
            double distance = jensen_shannon_distance(&histograms[i], &histograms[j]);
            if (distance <= farthest) continue;
            farthest = distance;
            busier = histograms[i].mean > histograms[j].mean ? i : j;
            idler = i + j - busier;
        }
    }
    if (busier == idler) return true;
    const GpuSeries *gpu = &gpus.items[busier], *other = &gpus.items[idler];
    const char *source = name_source(context, gpu->host, gpu->device);
    TRY(source);
    Finding finding = {
        .cause = "load_imbalance",
        .summary = text_format(context->arena, "The utilisations of %s and %.*s differ, at about %.0f%% and %.0f%%",
                               source, STR_ARGS(other->device), histograms[busier].mean, histograms[idler].mean),
        .action = "Give each GPU the same work, as with a process for each",
        .reason = "the less loaded one may be waiting for the other",
        .evidence = {{"distance", real(farthest)},
                     {"mean", real(histograms[busier].mean)},
                     {"other_mean", real(histograms[idler].mean)}}};
    add_evidence(context, &finding, "other_device", text_or_null(other->device));
    return fire_on_gpu(context, gpu, share_of_causes(context, CAUSE_BIT(CAUSE_STRAGGLER)), finding);
}

const Rule load_balancing_rule = {.name = "LoadBalancing",
                                  .help = "two GPUs of a node have different histograms of utilisation",
                                  .view = "utilization",
                                  .whole_views = "gpu_load",
                                  .needs_no_ranks = true,
                                  .parameters = {SCAN_INTERVAL_PARAMETER,
                                                 {"threshold", 0.2, 0, 1, "fire above this Jensen-Shannon distance"},
                                                 PATIENCE_PARAMETER},
                                  .check = check};
