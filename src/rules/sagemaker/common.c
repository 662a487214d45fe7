#include "rules/sagemaker/common.h"

#define LEAST_WARNED_SHARE 0.15

bool list_gpus(const RuleContext *context, double patience, GpuSeriesList *gpus) {
    const Table *table = whole(context, "gpu_load");
    size_t host = table_column(table, "host"), device = table_column(table, "device"),
           phase = table_column(table, "phase");
    *gpus = (GpuSeriesList){0};
    for (size_t row = 0, at = 0; row < table->row_count; row++) {
        if (str_is_any(table_text(table, row, phase), "initialization finalization")) continue;
        GpuSeries own = {table, table_text(table, row, host), table_text(table, row, device)};
        // The GPUs mostly come round in turn, and equal text in a table is at one address.
        size_t tried = 0;
        for (; tried < gpus->count; tried++) {
            at = (at + 1) % gpus->count;
            if (gpus->items[at].host.data == own.host.data && gpus->items[at].device.data == own.device.data) break;
        }
        if (tried == gpus->count) {
            at = gpus->count;
            TRY(vec_push(context->arena, gpus, own));
        }
        TRY(vec_push(context->arena, &gpus->items[at].rows, row));
    }
    size_t kept = 0;
    for (size_t i = 0; i < gpus->count; i++)
        if ((double)gpus->items[i].rows.count > patience) gpus->items[kept++] = gpus->items[i];
    gpus->count = kept;
    return true;
}

const double *series_values(const RuleContext *context, const GpuSeries *gpu, const char *column) {
    double *values = arena_new(context->arena, double, gpu->rows.count);
    size_t at = table_column(gpu->table, column);
    for (size_t i = 0; values && i < gpu->rows.count; i++) values[i] = table_real(gpu->table, gpu->rows.items[i], at);
    return values;
}

bool list_windows(const RuleContext *context, const GpuSeries *gpu, double patience, double window,
                  Intervals *windows) {
    const double *times = series_values(context, gpu, "time_ns");
    double interval = 1e3 * context->parameters[SCAN_INTERVAL];
    TRY(times);
    *windows = (Intervals){0};
    for (size_t end = 1; end <= gpu->rows.count; end++) {
        bool is_due = end == gpu->rows.count ||
                      (context->report->status != STATUS_RUNNING &&
                       floor((times[end] - times[0]) / interval) > floor((times[end - 1] - times[0]) / interval));
        if (is_due && (double)end > patience)
            TRY(vec_push(context->arena, windows, (Interval){(int64_t)fmax((double)end - window, 0), (int64_t)end}));
    }
    return true;
}

bool window_quantile(const RuleContext *context, const double *values, Interval window, double fraction,
                     RealVec *scratch, double *result) {
    scratch->count = 0;
    for (int64_t i = window.start; i < window.end; i++)
        if (!isnan(values[i])) TRY(vec_push(context->arena, scratch, values[i]));
    vec_sort(scratch, compare_real);
    *result = quantile_of_sorted(scratch->items, scratch->count, fraction);
    return true;
}

bool fire(RuleContext *context, double share, Finding finding) {
    bool is_told = false;
    for (size_t i = 0; i < context->report->findings.count; i++) {
        const Finding *other = &context->report->findings.items[i];
        is_told |= other->severity > SEVERITY_INFO || !strcmp(other->cause, finding.cause);
    }
    finding.is_symptom = is_told || context->report->steps == 0 || !(share >= LEAST_WARNED_SHARE);
    finding.severity = finding.is_symptom ? SEVERITY_INFO : SEVERITY_WARNING;
    finding.location.line = UNKNOWN;
    finding.speedup = NO_SPEEDUP;
    return add_finding(context, finding);
}

bool fire_on_gpu(RuleContext *context, const GpuSeries *gpu, double share, Finding finding) {
    finding.rank = UNKNOWN;
    add_evidence(context, &finding, "host", text_or_null(gpu->host));
    add_evidence(context, &finding, "device", text_or_null(gpu->device));
    return fire(context, share, finding);
}
