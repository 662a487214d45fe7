#include "read/nsys_stats/columns.h"

#include "model/capture.h"

#include <math.h>

// "Total Time (ns)" is "Total Time" and "ns".
static Str name_of(Str heading, Str *unit) {
    Str name = str_trim(str_take(&heading, '('));
    *unit = str_take(&heading, ')');
    return name;
}

static bool is_one_of(Str text, const char *names) {
    for (Str rest = str(names); rest.length;) {
        Str name = str_take(&rest, '|');
        if (name.length == text.length && !strncasecmp(name.data, text.data, name.length)) return true;
    }
    return false;
}

static size_t find_heading(const CsvReader *csv, const char *names) {
    Str unit;
    for (size_t i = 0; i < csv->fields.count; i++)
        if (is_one_of(name_of(csv->fields.items[i], &unit), names)) return i;
    return ABSENT;
}

static bool has_heading(const CsvReader *csv, const char *names) { return find_heading(csv, names) != ABSENT; }

static double size_of_unit(Str unit) {
    static const struct {
        const char *names;
        double size;
    } units[] = {{"|%|ns|nsec|B|byte|bytes", 1},
                 {"us|usec|\xCE\xBCs|\xC2\xB5s|KB", 1e3},
                 {"ms|msec|MB", 1e6},
                 {"s|sec|GB", 1e9},
                 {"KiB", 1 << 10},
                 {"MiB", 1 << 20},
                 {"GiB", 1 << 30}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (!unit.length || is_one_of(unit, units[i].names)) return units[i].size;
    return NAN;
}

static void find_columns(const CsvReader *csv, StatsColumns *columns) {
    static const char *const names[STAT_COUNT] = {
        "Name|Operation", "Category", "Time",    "Total Time", "Instances", "Min|Minimum", "Max|Maximum", "StdDev",
        "Start",          "Duration", "GrdX",    "GrdY",       "GrdZ",      "BlkX",        "BlkY",        "BlkZ",
        "Reg/Trd",        "StcSMem",  "DymSMem", "Bytes",      "SrcMemKd",  "DstMemKd",    "Device",      "Strm"};
    columns->width = csv->fields.count;
    for (StatsColumn stat = 0; stat < STAT_COUNT; stat++) {
        Str unit;
        columns->places[stat] = find_heading(csv, names[stat]);
        name_of(stat_text(csv, columns, stat), &unit);
        // Old versions give the unit of time once.
        bool follows_total = !unit.length && stat >= STAT_MIN && stat <= STAT_DEVIATION;
        columns->units[stat] = follows_total ? columns->units[STAT_TOTAL] : size_of_unit(unit);
    }
}

StatsReport read_headings(const CsvReader *csv, StatsColumns *columns) {
    if (csv->fields.count < 4) return NO_REPORT;
    if (has_heading(csv, "GrdX") && has_heading(csv, "Strm")) {
        find_columns(csv, columns);
        return GPU_TRACE;
    }
    if (!has_heading(csv, "Time") || !has_heading(csv, "Total Time") ||
        !has_heading(csv, "Instances|Num Calls|Count|Operations")) {
        bool is_other = has_heading(csv, "T-Pri|QCount|Kern Inst|RangeStack|Total Proj Time|API Dur") ||
                        (has_heading(csv, "Total") && has_heading(csv, "Operation") && has_heading(csv, "StdDev"));
        return is_other ? OTHER_REPORT : NO_REPORT;
    }
    // MPI's calls have a Source, and the operations that have no Category are copies.
    if (!has_heading(csv, "Instances") || has_heading(csv, "Source|Range") ||
        !(has_heading(csv, "Name") || (has_heading(csv, "Operation") && has_heading(csv, "Category"))))
        return OTHER_REPORT;
    find_columns(csv, columns);
    return KERNEL_SUMMARY;
}

int64_t stat_quantity(const CsvReader *csv, const StatsColumns *columns, StatsColumn stat) {
    double unit = columns->units[stat], value = csv_real(csv, columns->places[stat]) * unit;
    Str text = stat_text(csv, columns, stat);
    // nsys gives nanoseconds one decimal at most, so "4.503" is a spreadsheet's grouping of digits.
    bool is_grouped = unit == 1 && text.length > 4 && text.data[text.length - 4] == '.';
    if (!(value >= 0 && value < (double)LATEST_TIME) || is_grouped) return UNKNOWN;
    // A date in nanoseconds has more digits than a double.
    int64_t exact = unit == 1 ? parse_integer(text) : UNKNOWN;
    return exact != UNKNOWN ? exact : llround(value);
}

static bool has_same_columns(const StatsColumns *a, const StatsColumns *b) {
    for (StatsColumn stat = 0; stat < STAT_COUNT; stat++) TRY(a->places[stat] == b->places[stat]);
    return a->width == b->width;
}

// Returns whether the line was a header. One that only repeats goes on with the table.
static bool take_header(StatsTable *table) {
    StatsColumns columns;
    StatsReport report = read_headings(&table->csv, &columns);
    TRY(report != NO_REPORT);
    bool has_begun = table->columns.width != 0;
    if (report != table->wanted || (has_begun && !has_same_columns(&columns, &table->columns)))
        table->has_ended = has_begun;
    else if (table->has_ended)
        table->later_tables++;
    else
        table->columns = columns;
    return true;
}

bool next_stats_row(StatsTable *table) {
    CsvReader *csv = &table->csv;
    for (;;) {
        if (!table->columns.width) csv->separator = 0;
        TRY(csv_next(csv));
        bool is_ours = table->columns.width && !table->has_ended;
        if (is_ours && stat_quantity(csv, &table->columns, table->wanted == GPU_TRACE ? STAT_START : STAT_TOTAL) >= 0)
            return true;
        if (take_header(table) || !is_ours || csv_is_blank(csv)) continue;
        table->has_ended = str_starts_any(str_trim(csv->text), "Processing Running Generating Using SKIPPED: **");
        if (!table->has_ended) return true;
    }
}
