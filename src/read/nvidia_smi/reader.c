// Logs of `nvidia-smi --query-gpu=... --format=csv`: a header, then round after round of one row for each GPU.
#include "read/reader.h"
#include "base/clock.h"
#include "read/csv.h"
#include "read/nvidia_smi/fields.h"

#include <math.h>
#include <stdio.h>

#define ABSENT SIZE_MAX
// The rows of one round are never further apart than this.
#define LONGEST_PAUSE (250 * MILLISECOND)

enum { MOST_GPUS = 64 };

typedef struct {
    int64_t time, gpu; // may be UNKNOWN
    bool opens_round;
    size_t first_cell;
} LogRow;

typedef struct {
    const SmiField *field;
    double value;
} Cell;

typedef struct {
    Builder *builder;
    Arena *arena;
    CsvReader csv;
    VEC(const SmiField *) columns; // of the last header
    size_t time_column, index_column, identity_column;
    size_t headers, broken_rows, longest_last_field, odd_values, first_odd_line;
    const char *first_fault; // of the broken rows
    bool follows_header, has_times;
    Interner identities;
    VEC(LogRow) rows;
    VEC(Cell) cells;
} Log;

// Other tools borrow these names, but not nvidia-smi's way of writing a unit after them.
static bool is_header(const CsvReader *csv) {
    bool has_metric = false;
    for (size_t i = 0; i < csv->fields.count; i++) {
        Str rest = csv->fields.items[i], name = str_take_word(&rest);
        if (i == 0 && !name.length) continue; // pandas adds a column of row numbers
        if (!name.length || is_digit(name.data[0]) || (str_trim(rest).length && !str_starts(str_trim(rest), "[")))
            return false;
        has_metric |= smi_field(name) != NULL;
    }
    return has_metric;
}

static bool take_header(Log *log) {
    const CsvReader *csv = &log->csv;
    log->time_column = csv_find(csv, "timestamp");
    log->index_column = csv_find(csv, "index");
    log->identity_column = min_size(csv_find(csv, "uuid"), csv_find(csv, "pci.bus_id"));
    log->headers++;
    log->follows_header = true;
    log->has_times |= log->time_column != ABSENT;
    log->columns.count = 0;
    for (size_t i = 0; i < csv->fields.count; i++) {
        const SmiField *field = smi_field(csv_field(csv, i));
        // Several columns can give one metric, as the kinds of power draw do.
        for (size_t j = 0; j < i; j++)
            if (log->columns.items[j] == field) field = NULL;
        TRY(vec_push(log->arena, &log->columns, field));
    }
    return true;
}

// A last line with no end may have lost digits, unless a unit follows them or there are as many as in any other line.
static bool may_be_cut(Log *log) {
    Str last = vec_last(&log->csv.fields);
    bool is_short = last.length < log->longest_last_field;
    if (!is_short) log->longest_last_field = last.length;
    return log->csv.is_unended && is_short &&
           (!last.length || is_digit(last.data[last.length - 1]) || str_ends(last, "."));
}

static bool skip_row(Log *log, const char *fault) {
    return log->broken_rows++ || (log->first_fault = text_format(log->arena, "line %zu %s", log->csv.line, fault));
}

static bool take_row(Log *log) {
    const CsvReader *csv = &log->csv;
    if (log->headers == 0) log->csv.separator = 0;
    if (log->headers == 0 || csv_is_blank(csv)) return true;
    LogRow row = {.time = smi_time(csv_field(csv, log->time_column)),
                  .gpu = parse_integer(csv_field(csv, log->index_column)),
                  .opens_round = log->follows_header,
                  .first_cell = log->cells.count};
    bool is_cut = may_be_cut(log);
    if (is_cut && !vec_last(&log->columns)) return skip_row(log, "is cut short");
    if (csv->fields.count != log->columns.count) return skip_row(log, "has another number of fields");
    if (log->time_column != ABSENT && row.time == UNKNOWN)
        return skip_row(log, "has a timestamp that is not like 2026/01/05 10:00:00.123");
    if (log->index_column != ABSENT && (row.gpu < 0 || row.gpu > INT16_MAX))
        return skip_row(log, "has an index that is not a GPU's number");
    if (log->index_column == ABSENT && log->identity_column != ABSENT) {
        uint32_t number;
        TRY(intern(log->arena, &log->identities, csv_field(csv, log->identity_column), &number));
        row.gpu = number;
    }
    if (is_cut) TRY(builder_warn(log->builder, "ends in mid-line, so its last value is skipped"));
    for (size_t i = 0; i < log->columns.count - is_cut; i++)
        for (const SmiField *field = log->columns.items[i]; field; field = smi_next_field(field)) {
            double value = smi_value(field, csv_field(csv, i));
            if (!isnan(value)) TRY(vec_push(log->arena, &log->cells, (Cell){field, value}));
            bool is_odd = isnan(value) && field == log->columns.items[i] && !smi_lacks_value(csv_field(csv, i));
            if (is_odd && log->odd_values++ == 0) log->first_odd_line = csv->line;
        }
    log->follows_header = false;
    return vec_push(log->arena, &log->rows, row);
}

// The pause between rounds is the one that most of the log's time is spent in.
static bool mark_rounds_by_time(Log *log) {
    I64Vec pauses = {0};
    int64_t total = 0, so_far = 0, usual = 0;
    for (size_t i = 1; i < log->rows.count; i++) {
        int64_t pause = add_capped(log->rows.items[i].time, -max_i64(log->rows.items[i - 1].time, 0));
        TRY(vec_push(log->arena, &pauses, min_i64(max_i64(pause, 0), 2 * LONGEST_PAUSE)));
        total += vec_last(&pauses);
    }
    I64Vec sorted = {0};
    for (size_t i = 0; i < pauses.count; i++) TRY(vec_push(log->arena, &sorted, pauses.items[i]));
    vec_sort(&sorted, compare_i64);
    for (size_t i = 0; i < sorted.count && 2 * so_far < total; i++) so_far += usual = sorted.items[i];
    // Rows a few milliseconds apart and nothing else are one round.
    for (size_t i = 0; i < pauses.count; i++)
        log->rows.items[i + 1].opens_round |= pauses.items[i] > max_i64(usual / 2, 8 * MILLISECOND);
    return true;
}

// With no column to say, a row's place in its round tells its GPU, provided that the rounds are alike.
static bool number_by_place(Log *log) {
    if (log->has_times) TRY(mark_rounds_by_time(log));
    size_t count = log->rows.count, gpus = 1;
    while (gpus < count && !log->rows.items[gpus].opens_round) gpus++;
    size_t misfits = 0;
    for (size_t i = 0; i < count; i++) misfits += log->rows.items[i].opens_round != (i % gpus == 0);
    if (gpus > MOST_GPUS || misfits > count / gpus / 10 || (!log->has_times && log->headers == 1 && count > 1))
        return builder_note(
            log->builder, "does not say which GPU a row is of, so all are taken together; add `index` to --query-gpu");
    for (size_t i = 0; i < count; i++) log->rows.items[i].gpu = (int64_t)(i % gpus);
    return true;
}

static bool add_readings(Log *log) {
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

static bool read_rows(Log *log, Error *error) {
    while (csv_next(&log->csv)) TRY(is_header(&log->csv) ? take_header(log) : take_row(log));
    TRY(!log->csv.is_out_of_memory);
    if (log->rows.count && log->rows.items[0].gpu == UNKNOWN) TRY(number_by_place(log));
    TRY(add_readings(log));
    const char *damage = csv_damage(&log->csv), *cause = damage ? damage : log->first_fault;
    if (log->builder->capture->readings.count == 0)
        return fail(error, "it is a log of nvidia-smi, but holds no readings%s%s", cause ? ": " : "",
                    cause ? cause : "");
    if (damage) TRY(builder_warn(log->builder, "ends badly (%s); the rows before that are kept", damage));
    if (log->odd_values)
        TRY(builder_warn(log->builder,
                         "has %zu value(s) that are no number in nvidia-smi's unit, first at line %zu; skipped",
                         log->odd_values, log->first_odd_line));
    return !log->broken_rows || builder_warn(log->builder, "has %zu line(s) that do not fit its header (%s); skipped",
                                             log->broken_rows, log->first_fault);
}

static bool read_log(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    Log log = {.builder = builder, .arena = &builder->scratch, .csv.arena = &builder->scratch};
    TRY(stream_open(&builder->scratch, part->path, &log.csv.stream, error));
    bool done = read_rows(&log, error);
    stream_close(log.csv.stream);
    progress_add(options->progress, part->size);
    Facts *facts = &builder->capture->facts;
    facts->is_system = true;
    facts->clock = log.has_times ? CLOCK_LOCAL : CLOCK_NONE;
    facts->epoch = log.has_times ? 0 : UNKNOWN;
    return done && builder_string(builder, str(part->host), &facts->host);
}

// A row has a time to the millisecond or a unit of nvidia-smi's, and after that mostly numbers.
static bool looks_like_row(const CsvReader *csv) {
    size_t figures = 0;
    bool has_sign = false;
    for (size_t i = 0; i < csv->fields.count; i++) {
        Str field = csv->fields.items[i], unit = field;
        bool is_time = smi_time(field) != UNKNOWN && str_has(field, "."),
             is_number = !isnan(parse_real(str_take_word(&unit)));
        figures += is_time || is_number;
        has_sign |= is_time || (is_number && str_is_any(str_trim(unit), "% MiB W MHz"));
    }
    return has_sign && figures > 1 && 2 * figures >= csv->fields.count;
}

// A name such as memory.used can be a line of any file, so without a unit the next line has to bear it out.
static bool is_borne_out(CsvReader *csv) {
    size_t width = csv->fields.count, metric = 0;
    while (!smi_field(csv_field(csv, metric))) metric++;
    const SmiField *field = smi_field(csv_field(csv, metric));
    if (str_has(csv_field(csv, metric), "[")) return true;
    return csv_next(csv) && csv->fields.count == width &&
           (str_starts(csv_field(csv, metric), "[") || str_is(csv_field(csv, metric), "N/A") ||
            !isnan(smi_value(field, csv_field(csv, metric))));
}

// A job's script may have printed a few lines first.
static bool sniff(Arena *arena, const Probe *probe, Source *source, Error *error) {
    Arena scratch = {0};
    CsvReader csv = {.arena = &scratch, .unread = probe->head};
    bool is_log = false, is_headerless = false;
    for (size_t line = 0; line <= MOST_LINES_BEFORE_HEADINGS && !is_log && csv_next(&csv); line++) {
        is_headerless |= line == 0 && looks_like_row(&csv);
        is_log = is_header(&csv) && is_borne_out(&csv);
        csv.separator = 0;
    }
    arena_free(&scratch);
    TRY(!csv.is_out_of_memory);
    if (is_log) return vec_push(arena, &source->parts, aside_part(probe->path));
    return !is_headerless ||
           fail(error, "it looks like a log of nvidia-smi with no header, so its columns are unknown; put the "
                       "--query-gpu list on its first line, or record without `noheader`");
}

// Not cached: such a log is often still growing, and its host's name depends on what it is read with.
const Reader nvidia_smi_reader = {.format = "nvidia-smi", .joining = JOINS_ANY_RUN, .sniff = sniff, .read = read_log};
