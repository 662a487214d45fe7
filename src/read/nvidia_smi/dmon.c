// Logs of `nvidia-smi dmon`: a line of names and one of units, both after a "#", then a row for each GPU and round.
#include "base/clock.h"
#include "read/nvidia_smi/log.h"

#include <stdio.h>

#define ABSENT SIZE_MAX
#define DAY (86400 * SECOND)

typedef struct {
    SmiLog *log;
    VEC(const SmiField *) columns; // of the last header
    size_t date, time, gpu, instance;
    size_t longest_last_field;
    int64_t last_time;
} Dmon;

// Blanks part the fields, unless it was given --format csv.
static bool next_line(CsvReader *csv) {
    csv->separator = 0;
    TRY(csv_next(csv));
    if (!csv->separator) TRY(csv_split_at_blanks(csv));
    if (!csv->fields.count || !str_starts(csv->fields.items[0], "#")) return true;
    Str *first = csv->fields.items;
    *first = str_trim(str_skip(*first, 1));
    if (!first->length) memmove(first, first + 1, --csv->fields.count * sizeof *first);
    return true;
}

// Names such as gpu, mem and temp are any table's. `pmon` has them too, with a process on each row.
static bool is_header(const CsvReader *csv) {
    if (csv_find(csv, "gpu") == ABSENT || csv_find(csv, "pid") != ABSENT) return false;
    static const char *const pairs[][2] = {{"pwr", "gtemp"},   {"pwr", "temp"},   {"sm", "mem"},
                                           {"mclk", "pclk"},   {"fb", "bar1"},    {"pviol", "tviol"},
                                           {"sbecc", "dbecc"}, {"rxpci", "txpci"}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (csv_find(csv, pairs[i][0]) != ABSENT && csv_find(csv, pairs[i][1]) != ABSENT) return true;
    return false;
}

static bool is_units(const CsvReader *csv) { return csv_find(csv, "Idx") != ABSENT; }

static bool take_header(Dmon *dmon) {
    const CsvReader *csv = &dmon->log->csv;
    dmon->date = csv_find(csv, "Date");
    dmon->time = csv_find(csv, "Time");
    dmon->gpu = csv_find(csv, "gpu");
    dmon->instance = csv_find(csv, "GI");
    dmon->log->has_times |= dmon->time != ABSENT;
    dmon->log->lacks_date |= dmon->time != ABSENT && dmon->date == ABSENT;
    dmon->columns.count = 0;
    for (size_t i = 0; i < csv->fields.count; i++)
        TRY(vec_push(dmon->log->arena, &dmon->columns, dmon_field(csv_field(csv, i))));
    return true;
}

static int64_t time_of_row(Dmon *dmon) {
    const CsvReader *csv = &dmon->log->csv;
    Str date = dmon->date == ABSENT ? STR("20000101") : csv_field(csv, dmon->date), time = csv_field(csv, dmon->time);
    char text[64];
    if (date.length == 8)
        snprintf(text, sizeof text, "%.4s/%.2s/%.2s %.*s", date.data, date.data + 4, date.data + 6, STR_ARGS(time));
    else
        snprintf(text, sizeof text, "%.*s %.*s", STR_ARGS(date), STR_ARGS(time));
    int64_t moment = smi_time(str(text));
    if (moment == UNKNOWN || dmon->date != ABSENT) return moment;
    // With no date, midnight shows only as a long step back.
    if (moment < dmon->last_time) moment += (dmon->last_time - moment + DAY / 2) / DAY * DAY;
    if (moment < LATEST_TIME) dmon->last_time = moment;
    return moment < LATEST_TIME ? moment : UNKNOWN;
}

// Aligned columns show a cut by the line's length. In CSV, a last value that is shorter than an earlier one may be cut.
static bool may_be_cut(Dmon *dmon) {
    const CsvReader *csv = &dmon->log->csv;
    Str last = vec_last(&csv->fields);
    size_t length = csv->separator ? last.length : (size_t)(last.data + last.length - csv->text.data);
    bool is_short = length < dmon->longest_last_field;
    if (!is_short) dmon->longest_last_field = length;
    return csv->is_unended && is_short && !smi_lacks_value(last);
}

// After a date and a time, if it has those.
static bool has_only_figures(const CsvReader *csv) {
    for (size_t i = 2; i < csv->fields.count; i++)
        TRY(parse_integer(csv_field(csv, i)) >= 0 || str_is(csv_field(csv, i), "-"));
    return csv->fields.count > 2;
}

static bool take_row(Dmon *dmon) {
    SmiLog *log = dmon->log;
    const CsvReader *csv = &log->csv;
    if (csv_is_blank(csv) || is_units(csv)) return true;
    if (!dmon->columns.count) return !has_only_figures(csv) || log_skip_line(log, "comes before the first header");
    if (csv->fields.count != dmon->columns.count) return log_skip_line(log, "has the wrong number of fields");
    if (parse_integer(csv_field(csv, dmon->instance)) != UNKNOWN) return true; // one of a GPU's MIG instances
    LogRow row = {.time = dmon->time == ABSENT ? UNKNOWN : time_of_row(dmon),
                  .gpu = parse_integer(csv_field(csv, dmon->gpu))};
    if (dmon->time != ABSENT && row.time == UNKNOWN)
        return log_skip_line(log, "has a date or a time that is not like 20260105 10:00:00");
    if (row.gpu < 0 || row.gpu > INT16_MAX) return log_skip_line(log, "has an index that is not a GPU's number");
    bool is_cut = may_be_cut(dmon);
    if (is_cut && !vec_last(&dmon->columns)) return log_skip_line(log, "is cut short");
    if (is_cut) TRY(builder_warn(log->builder, "ends in mid-line, so its last value is skipped"));
    TRY(log_add_row(log, row));
    for (size_t i = 0; i < dmon->columns.count - is_cut; i++)
        TRY(log_add_value(log, dmon->columns.items[i], csv_field(csv, i)));
    return true;
}

static bool read_dmon(SmiLog *log) {
    Dmon dmon = {.log = log};
    while (next_line(&log->csv)) TRY(is_header(&log->csv) ? take_header(&dmon) : take_row(&dmon));
    return true;
}

// As with -o DT. Without those, a row is just numbers.
static bool looks_like_row(const CsvReader *csv) {
    Str date = csv_field(csv, 0), time = csv_field(csv, 1);
    return date.length == 8 && parse_integer(date) > 0 && time.length == 8 && time.data[2] == ':' &&
           csv->fields.count > 4 && has_only_figures(csv);
}

// A document or a script can quote a header, so rows have to follow it, and be most of the text. With no "#",
// it may be a script's own table.
static LayoutMatch recognize(CsvReader *csv) {
    size_t width = 0, gpu = 0, rows = 0, others = 0;
    bool is_headerless = false, is_marked = false;
    while (next_line(csv)) {
        is_headerless |= csv->line == 1 && looks_like_row(csv);
        if (is_header(csv)) {
            width = csv->fields.count;
            gpu = csv_find(csv, "gpu");
            is_marked |= str_has(csv->text, "#");
        } else if (!csv_is_blank(csv) && !is_units(csv)) {
            ++*(csv->fields.count == width && parse_integer(csv_field(csv, gpu)) >= 0 ? &rows : &others);
        }
    }
    if (rows || (width && !others)) return is_marked && rows >= others ? MATCH_LOG : MATCH_IN_PASSING;
    return is_headerless ? MATCH_NO_HEADER : MATCH_NONE;
}

const SmiLayout dmon_layout = {
    recognize, read_dmon,
    "it looks like a log of `nvidia-smi dmon` with no header, so its columns are unknown; keep "
    "the lines that start with #, or record without `noheader`"};
