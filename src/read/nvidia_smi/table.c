// The table that nvidia-smi prints by default, taken again and again. Under a date and a banner, a GPU has two lines:
//   |   0  NAME               On | 00000000:17:00.0 Off |      0 |
//   | N/A   34C  P0   43W / 400W |     10MiB / 40960MiB | 7%  Default |
// Drivers differ in the widths. The rows of MIG instances and of processes have other numbers of cells.
#include "base/clock.h"
#include "read/nvidia_smi/log.h"

#include <stdio.h>

enum { LEFT, MIDDLE, RIGHT, CELLS };

static bool is_banner(Str line) { return str_starts(line, "| NVIDIA-SMI "); }

static bool split_cells(Str line, Str cells[CELLS]) {
    TRY(str_starts(line, "|") && str_ends(line, "|"));
    line = str_skip(line, 1);
    for (size_t i = 0; i < CELLS; i++) cells[i] = str_trim(str_take(&line, '|'));
    return line.length == 0 && cells[RIGHT].length;
}

// UNKNOWN unless the line has a GPU's index and its address on the bus.
static int64_t gpu_named(Str line) {
    Str cells[CELLS];
    if (!split_cells(line, cells) || !str_has(cells[MIDDLE], ":")) return UNKNOWN;
    Str index = str_take_word(&cells[LEFT]);
    int64_t gpu = parse_integer(str_take(&index, '.'));
    return gpu >= 0 && gpu <= INT16_MAX ? gpu : UNKNOWN;
}

// "Wed Sep 26 23:16:16 2012", as if it were UTC; UNKNOWN for any other line.
static int64_t time_of(Str line) {
    char text[32];
    struct tm date = {0};
    if (line.length >= sizeof text) return UNKNOWN;
    snprintf(text, sizeof text, "%.*s", STR_ARGS(line));
    const char *rest = strptime(text, "%a %b %d %H:%M:%S %Y", &date);
    return rest && !*rest && date.tm_year > 70 && date.tm_year <= 200 ? timegm(&date) * SECOND : UNKNOWN;
}

// Adds the number that stands before the unit, if any does. N/A and ERR! have no unit.
static bool add_figure(SmiLog *log, const char *column, Str text, const char *unit) {
    const char *end = str_find(text, unit), *start = end;
    if (!end) return true;
    while (start > text.data && start[-1] == ' ') start--;
    while (start > text.data && start[-1] != ' ') start--;
    return log_add_value(log, smi_field(str(column)), str_trim(str_between(start, end)));
}

// Leaves what is used in `cell`, and gives what there is.
static Str take_capacity(Str *cell) {
    const char *slash = str_find(*cell, " /");
    if (!slash) return STR("");
    Str capacity = str_between(slash + 2, cell->data + cell->length);
    *cell = str_between(cell->data, slash);
    return capacity;
}

static bool take_figures(SmiLog *log, LogRow row, Str line) {
    Str cells[CELLS];
    if (!split_cells(line, cells) || !str_has(cells[LEFT], " /"))
        return log_skip_line(log, "is not a complete line of a GPU's readings");
    Str limit = take_capacity(&cells[LEFT]), total = take_capacity(&cells[MIDDLE]);
    return log_add_row(log, row) && add_figure(log, "fan.speed", cells[LEFT], "%") &&
           add_figure(log, "temperature.gpu", cells[LEFT], "C") && add_figure(log, "power.draw", cells[LEFT], "W") &&
           add_figure(log, "power.limit", limit, "W") && add_figure(log, "memory.used", cells[MIDDLE], "MiB") &&
           add_figure(log, "memory.total", total, "MiB") && add_figure(log, "utilization.gpu", cells[RIGHT], "%");
}

static bool read_tables(SmiLog *log) {
    LogRow row = {.time = UNKNOWN, .gpu = UNKNOWN};
    int64_t next_time = UNKNOWN;
    while (csv_next(&log->csv)) {
        Str line = str_trim(log->csv.text);
        int64_t gpu = gpu_named(line), time = time_of(line);
        if (time != UNKNOWN) next_time = time;
        if (is_banner(line)) {
            row.time = next_time;
            next_time = UNKNOWN;
        }
        if (!str_starts(line, "|")) continue;
        if (row.gpu != UNKNOWN) {
            log->has_times |= row.time != UNKNOWN;
            TRY(gpu == UNKNOWN ? take_figures(log, row, line) : log_skip_line(log, "follows a GPU with no figures"));
        } else if (split_cells(line, (Str[CELLS]){0}) && str_has(line, "MiB / ") && str_has(line, " P")) {
            TRY(log_skip_line(log, "has figures of a GPU that is not named"));
        }
        row.gpu = gpu;
    }
    return true;
}

// A job's output often has a table or two, or one from each host. A loop has little else, or many dates.
static LayoutMatch recognize(CsvReader *csv) {
    enum { MANY_DATES = 3 };
    size_t tables = 0, dates = 0, others = 0;
    int64_t last_time = UNKNOWN;
    while (csv_next(csv)) {
        Str line = str_trim(csv->text);
        int64_t time = time_of(line);
        tables += is_banner(line);
        others += line.length && time == UNKNOWN && !str_starts_any(line, "| +");
        dates += time > last_time;
        last_time = max_i64(last_time, time);
    }
    if (tables < 2) return tables ? MATCH_IN_PASSING : MATCH_NONE;
    return others <= tables * MOST_LINES_BEFORE_HEADINGS || min_size(tables, dates) >= MANY_DATES ? MATCH_LOG
                                                                                                  : MATCH_IN_PASSING;
}

const SmiLayout table_layout = {recognize, read_tables};
