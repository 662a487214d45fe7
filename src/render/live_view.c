#include "render/live_view.h"

#include "render/reports.h"
#include "render/tables.h"

#include <inttypes.h>

enum { MOST_DEVICES = 18, CAUSES_IN_A_LINE = 4 };

static Figure show_time(int64_t ns) { return ns ? show_figure(integer(ns), UNIT_DURATION) : (Figure){"0 s"}; }

static int64_t usual_length(const Snapshot *snapshot) {
    int64_t lengths[SNAPSHOT_STEPS];
    memcpy(lengths, snapshot->step_lengths, sizeof lengths);
    return median_i64(lengths, snapshot->step_count);
}

// The usual step is half as high as the line, so that one long step does not flatten the others.
static void print_steps(FILE *out, const Snapshot *snapshot, Screen screen) {
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", "_", ".", "-", "=", "+", "*", "#"};
    int64_t usual = max_i64(usual_length(snapshot), 1), longest = 0;
    size_t shown = min_size(snapshot->step_count, screen.width - 4);
    for (size_t i = snapshot->step_count - shown; i < snapshot->step_count; i++)
        longest = max_i64(longest, snapshot->step_lengths[i]);
    fprintf(out, "The last %zu steps: usually %s, at most %s\n  ", shown, show_time(usual).text,
            show_time(longest).text);
    for (size_t i = snapshot->step_count - shown; i < snapshot->step_count; i++) {
        size_t level = (size_t)fmin(3.5 * (double)snapshot->step_lengths[i] / (double)usual, 7);
        fputs(screen.unicode ? bars[level] : marks[level], out);
    }
    fputs("\n", out);
}

bool print_live_page(FILE *out, const char *path, const Snapshot *snapshot, const Report *report, Screen screen) {
    print_printable(out, path);
    fprintf(out, ": %" PRId64 " steps in %s", snapshot->steps, show_time(snapshot->elapsed_ns).text);
    if (snapshot->covered_ns != UNKNOWN)
        fprintf(out, "; findings cover the last %s", show_time(snapshot->covered_ns).text);
    fputs(". q quits.\n\n", out);
    if (snapshot->step_count) print_steps(out, snapshot, screen);
    if (snapshot->step_count) fputs("\n", out);
    // Until there are steps, a budget would only say that the job is starting.
    if (report->steps || report->findings.count)
        TRY(print_report_text(out, report, screen));
    else
        fputs("No steps yet.\n", out);
    fputs("\n", out);
    return snapshot->devices.row_count == 0 || print_table_text(out, &snapshot->devices, MOST_DEVICES, screen);
}

static void print_utilization(FILE *out, const Table *devices, const char *kind) {
    double total = 0, count = 0;
    for (size_t row = 0; row < devices->row_count; row++) {
        double share = table_real(devices, row, SNAPSHOT_UTILIZATION);
        if (isnan(share) || !str_starts(table_text(devices, row, SNAPSHOT_DEVICE), kind)) continue;
        total += share;
        count++;
    }
    if (count > 0) fprintf(out, "; %s %.0f%%", kind, 100 * total / count);
}

void print_live_line(FILE *out, const Snapshot *snapshot, const Report *report) {
    fprintf(out, "%s: %" PRId64 " steps", show_time(snapshot->elapsed_ns).text, snapshot->steps);
    if (snapshot->step_count) fprintf(out, ", now %s each", show_time(usual_length(snapshot)).text);
    if (!isnan(report->samples_per_s))
        fprintf(out, "; %s samples/s", show_figure(real(report->samples_per_s), UNIT_REAL).text);
    Cause causes[CAUSE_COUNT];
    size_t count = report->steps ? min_size(causes_by_time(report, causes), CAUSES_IN_A_LINE) : 0;
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s %s %.0f%%", i ? "," : ";", cause_name(causes[i]),
                100 * (double)report->budget[causes[i]] / budget_total(report));
    print_utilization(out, &snapshot->devices, "cpu");
    print_utilization(out, &snapshot->devices, "gpu");
    fputs("\n", out);
}
