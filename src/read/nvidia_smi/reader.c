// Logs of nvidia-smi, in any of its layouts. A part's variant is the number of its layout.
#include "read/reader.h"
#include "read/nvidia_smi/log.h"

#include <stdio.h>

static const SmiLayout *const layouts[] = {&query_layout, &dmon_layout, &table_layout};

static bool add_readings(SmiLog *log) {
    Capture *capture = log->builder->capture;
    for (size_t i = 0; i < log->rows.count; i++) {
        const LogRow *row = &log->rows.items[i];
        if (log->has_times && row->time == UNKNOWN) {
            if (log->broken_rows++ == 0) log->first_fault = "some have no timestamp";
            continue;
        }
        char device[32] = "";
        if (row->gpu != UNKNOWN) snprintf(device, sizeof device, "gpu%d", (int)row->gpu);
        size_t end = i + 1 < log->rows.count ? row[1].first_cell : log->cells.count;
        for (size_t j = row->first_cell; j < end; j++) {
            const Cell *cell = &log->cells.items[j];
            Reading reading = {.time = log->has_times ? row->time : 0, .value = cell->value};
            TRY(builder_series(log->builder, str(cell->field->metric), str(device), str(cell->field->unit),
                               &reading.series) &&
                vec_push(&capture->arena, &capture->readings, reading));
        }
    }
    return true;
}

static bool read_rows(const SmiLayout *layout, SmiLog *log, Error *error) {
    TRY(layout->read(log) && !log->csv.is_out_of_memory && add_readings(log));
    const char *damage = csv_damage(&log->csv), *cause = damage ? damage : log->first_fault;
    if (log->builder->capture->readings.count == 0)
        return fail(error, "it is a log of nvidia-smi, but holds no readings%s%s", cause ? ": " : "",
                    cause ? cause : "");
    if (damage)
        TRY(builder_warn(log->builder, "cannot be read to its end (%s); the rows before that are kept", damage));
    if (log->odd_values)
        TRY(builder_warn(log->builder,
                         "has %zu value(s) that are not a number in nvidia-smi's unit, first at line %zu; skipped",
                         log->odd_values, log->first_odd_line));
    return !log->broken_rows || builder_warn(log->builder, "has %zu line(s) that do not fit its header (%s); skipped",
                                             log->broken_rows, log->first_fault);
}

static bool read_log(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    SmiLog log = {.builder = builder, .arena = &builder->scratch, .csv.arena = &builder->scratch};
    TRY(stream_open(&builder->scratch, part->path, &log.csv.stream, error));
    bool done = read_rows(layouts[part->variant], &log, error);
    stream_close(log.csv.stream);
    progress_add(options->progress, part->size);
    Facts *facts = &builder->capture->facts;
    facts->is_system = true;
    facts->clock = log.has_times ? CLOCK_LOCAL : CLOCK_NONE;
    facts->epoch = log.has_times && !log.lacks_date ? 0 : UNKNOWN;
    return done && builder_string(builder, str(part->host), &facts->host);
}

static bool sniff(Arena *arena, const Probe *probe, Source *source, Error *error) {
    LayoutMatch clearest = MATCH_NONE;
    Part part = auxiliary_part(probe->path);
    for (size_t i = 0; i < COUNT_OF(layouts) && clearest != MATCH_LOG; i++) {
        Arena scratch = {0};
        CsvReader csv = {.arena = &scratch, .unread = probe->head};
        LayoutMatch sign = layouts[i]->recognize(&csv);
        arena_free(&scratch);
        TRY(!csv.is_out_of_memory);
        if (sign <= clearest) continue;
        clearest = sign;
        part.variant = (int64_t)i;
    }
    if (clearest == MATCH_NO_HEADER) return fail(error, "%s", layouts[part.variant]->no_header);
    source->is_last_resort = clearest == MATCH_IN_PASSING;
    return clearest == MATCH_NONE || vec_push(arena, &source->parts, part);
}

// Not cached: such a log is often still growing, and its host's name depends on what it is read with.
const Reader nvidia_smi_reader = {.format = "nvidia-smi", .joining = JOINS_ANY_RUN, .sniff = sniff, .read = read_log};
