// The CSV of `nsys stats`, as a file for each report or as the standard output of several.
#include "read/reader.h"
#include "read/nsys_stats/reports.h"

static const UnreadKind other_report = {
    "it is a report of `nsys stats` that stepscope does not read; give it the .nsys-rep or .sqlite file, or the CSV of "
    "`nsys stats --report cuda_gpu_kern_sum` or `cuda_gpu_trace`"};

static bool may_have_headings(Str head) {
    return str_has_any(head, "Instances instances INSTANCES GrdX grdx GRDX StdDev T-Pri RangeStack GridXYZ") ||
           str_has(head, "Total Time");
}

// A long table can push the next one beyond the head.
static bool find_best_report(Arena *scratch, const Probe *probe, StatsReport *best, Error *error) {
    CsvReader csv = {.arena = scratch, .unread = probe->head};
    if (str_has(probe->head, "/reports/") && str_has_any(probe->head, "Processing Running")) {
        csv.unread = STR("");
        TRY(stream_open(scratch, probe->path, &csv.stream, error));
    }
    for (StatsColumns columns; *best != GPU_TRACE && csv_next(&csv); csv.separator = 0) {
        StatsReport report = read_headings(&csv, &columns);
        if (report > *best) *best = report;
    }
    if (csv.stream) stream_close(csv.stream);
    return !csv.is_out_of_memory;
}

static bool sniff_as(StatsReport wanted, Arena *arena, const Probe *probe, Source *source, Error *error) {
    if (!may_have_headings(probe->head)) return true;
    Arena scratch = {0};
    StatsReport best = NO_REPORT;
    bool done = find_best_report(&scratch, probe, &best, error);
    arena_free(&scratch);
    if (best == OTHER_REPORT) source->unread = &other_report;
    if (!done || best != wanted) return done;
    // It often lies beside the report that it was made from, which shows more.
    source->is_last_resort = true;
    return vec_push(arena, &source->parts, wanted == GPU_TRACE ? lone_part(probe->path) : auxiliary_part(probe->path));
}

static bool read_table(StatsTable *table, Builder *builder, Error *error) {
    BrokenRows broken = {0};
    TRY((table->wanted == GPU_TRACE ? read_gpu_trace : read_kernel_summary)(table, builder, &broken) &&
        !table->csv.is_out_of_memory);
    const char *damage = csv_damage(&table->csv);
    if (builder->capture->kernel_totals.count + span_count(builder->capture) == 0) {
        if (broken.count)
            return fail(error,
                        "it is a report of `nsys stats`, but line %zu lacks a name, or a plain number in a known unit",
                        broken.first_line);
        return fail(error, "it is a report of `nsys stats`, but lists no kernel%s%s", damage ? ": " : "",
                    damage ? damage : "");
    }
    if (damage) TRY(builder_warn(builder, "cannot be read to its end (%s); the rows before that are kept", damage));
    if (table->later_tables)
        TRY(builder_warn(builder, "has %zu more table(s) of the same report; skipped", table->later_tables));
    return !broken.count ||
           builder_warn(builder, "has %zu row(s) that lack a name or a plain number, first at line %zu; skipped",
                        broken.count, broken.first_line);
}

static bool read_as(StatsReport wanted, const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    StatsTable table = {.csv.arena = &builder->scratch, .wanted = wanted};
    TRY(stream_open(&builder->scratch, part->path, &table.csv.stream, error));
    bool done = read_table(&table, builder, error);
    stream_close(table.csv.stream);
    progress_add(options->progress, part->size);
    return done;
}

static bool sniff_summary(Arena *arena, const Probe *probe, Source *source, Error *error) {
    return sniff_as(KERNEL_SUMMARY, arena, probe, source, error);
}

static bool read_summary(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    return read_as(KERNEL_SUMMARY, part, options, builder, error);
}

static bool sniff_trace(Arena *arena, const Probe *probe, Source *source, Error *error) {
    return sniff_as(GPU_TRACE, arena, probe, source, error);
}

static bool read_trace(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    return read_as(GPU_TRACE, part, options, builder, error);
}

const Reader nsys_summary_reader = {
    .format = "nsys_stats", .joining = JOINS_ANY_RUN, .cacheable = true, .sniff = sniff_summary, .read = read_summary};
const Reader nsys_gpu_trace_reader = {
    .format = "nsys_stats", .cacheable = true, .sniff = sniff_trace, .read = read_trace};
