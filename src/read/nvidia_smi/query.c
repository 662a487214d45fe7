// Logs of `nvidia-smi --query-gpu=... --format=csv`: a header, then round after round of one row for each GPU.
#include "base/clock.h"
#include "read/nvidia_smi/log.h"

#include <math.h>

#define ABSENT SIZE_MAX
// The rows of one round are never further apart than this.
#define LONGEST_PAUSE (250 * MILLISECOND)

enum { MOST_GPUS = 64 };

typedef struct {
    SmiLog *log;
    VEC(const SmiField *) columns; // of the last header
    size_t time_column, index_column, identity_column;
    size_t headers, longest_last_field;
    bool follows_header;
    Interner identities;
} Query;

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

static bool take_header(Query *query) {
    const CsvReader *csv = &query->log->csv;
    query->time_column = csv_find(csv, "timestamp");
    query->index_column = csv_find(csv, "index");
    query->identity_column = min_size(csv_find(csv, "uuid"), csv_find(csv, "pci.bus_id"));
    query->headers++;
    query->follows_header = true;
    query->log->has_times |= query->time_column != ABSENT;
    query->columns.count = 0;
    for (size_t i = 0; i < csv->fields.count; i++)
        TRY(vec_push(query->log->arena, &query->columns, smi_field(csv_field(csv, i))));
    return true;
}

// A last line with no end may have lost digits, unless a unit follows them or there are as many as in any other line.
static bool may_be_cut(Query *query) {
    Str last = vec_last(&query->log->csv.fields);
    bool is_short = last.length < query->longest_last_field;
    if (!is_short) query->longest_last_field = last.length;
    return query->log->csv.is_unended && is_short &&
           (!last.length || is_digit(last.data[last.length - 1]) || str_ends(last, "."));
}

static bool take_row(Query *query) {
    SmiLog *log = query->log;
    const CsvReader *csv = &log->csv;
    if (query->headers == 0) log->csv.separator = 0;
    if (query->headers == 0 || csv_is_blank(csv)) return true;
    LogRow row = {.time = smi_time(csv_field(csv, query->time_column)),
                  .gpu = parse_integer(csv_field(csv, query->index_column)),
                  .opens_round = query->follows_header};
    bool is_cut = may_be_cut(query);
    if (is_cut && !vec_last(&query->columns)) return log_skip_line(log, "is cut short");
    if (csv->fields.count != query->columns.count) return log_skip_line(log, "has the wrong number of fields");
    if (query->time_column != ABSENT && row.time == UNKNOWN)
        return log_skip_line(log, "has a timestamp that is not like 2026/01/05 10:00:00.123");
    if (query->index_column != ABSENT && (row.gpu < 0 || row.gpu > INT16_MAX))
        return log_skip_line(log, "has an index that is not a GPU's number");
    if (query->index_column == ABSENT && query->identity_column != ABSENT) {
        uint32_t number;
        TRY(intern(log->arena, &query->identities, csv_field(csv, query->identity_column), &number));
        row.gpu = number;
    }
    if (is_cut) TRY(builder_warn(log->builder, "ends in mid-line, so its last value is skipped"));
    TRY(log_add_row(log, row));
    for (size_t i = 0; i < query->columns.count - is_cut; i++)
        TRY(log_add_value(log, query->columns.items[i], csv_field(csv, i)));
    query->follows_header = false;
    return true;
}

// The pause between rounds is the one that most of the log's time is spent in.
static bool mark_rounds_by_time(SmiLog *log) {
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
static bool number_by_place(SmiLog *log, size_t headers) {
    if (log->has_times) TRY(mark_rounds_by_time(log));
    size_t count = log->rows.count, gpus = 1;
    while (gpus < count && !log->rows.items[gpus].opens_round) gpus++;
    size_t misfits = 0;
    for (size_t i = 0; i < count; i++) misfits += log->rows.items[i].opens_round != (i % gpus == 0);
    if (gpus > MOST_GPUS || misfits > count / gpus / 10 || (!log->has_times && headers == 1 && count > 1))
        return builder_note(
            log->builder,
            "does not say which GPU each row belongs to, so all are shown as one; add `index` to --query-gpu");
    for (size_t i = 0; i < count; i++) log->rows.items[i].gpu = (int64_t)(i % gpus);
    return true;
}

static bool read_query(SmiLog *log) {
    Query query = {.log = log};
    while (csv_next(&log->csv)) TRY(is_header(&log->csv) ? take_header(&query) : take_row(&query));
    return !log->rows.count || log->rows.items[0].gpu != UNKNOWN || number_by_place(log, query.headers);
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
static LayoutMatch recognize(CsvReader *csv) {
    bool is_headerless = false;
    for (size_t line = 0; line <= MOST_LINES_BEFORE_HEADINGS && csv_next(csv); line++) {
        is_headerless |= line == 0 && looks_like_row(csv);
        if (is_header(csv) && is_borne_out(csv)) return MATCH_LOG;
        csv->separator = 0;
    }
    return is_headerless ? MATCH_NO_HEADER : MATCH_NONE;
}

const SmiLayout query_layout = {recognize, read_query,
                                "it looks like a log of nvidia-smi with no header, so its columns are unknown; put the "
                                "--query-gpu list on its first line, or record without `noheader`"};
