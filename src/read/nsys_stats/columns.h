// The tables that `nsys stats --format csv` writes. Their headings have changed over the years, and end in a unit.
#pragma once

#include "read/csv.h"

#define ABSENT SIZE_MAX

typedef enum {
    STAT_NAME,
    STAT_CATEGORY,
    // Of a summary.
    STAT_PERCENT,
    STAT_TOTAL,
    STAT_INSTANCES,
    STAT_MIN,
    STAT_MAX,
    STAT_DEVIATION,
    // Of cuda_gpu_trace.
    STAT_START,
    STAT_DURATION,
    STAT_GRID,
    STAT_BLOCK = STAT_GRID + 3,
    STAT_REGISTERS = STAT_BLOCK + 3,
    STAT_STATIC_SHARED,
    STAT_DYNAMIC_SHARED,
    STAT_BYTES,
    STAT_SOURCE_MEMORY,
    STAT_TARGET_MEMORY,
    STAT_DEVICE,
    STAT_STREAM,
    STAT_COUNT
} StatsColumn;

// In rising order of what they show.
typedef enum { NO_REPORT, OTHER_REPORT, KERNEL_SUMMARY, GPU_TRACE } StatsReport;

typedef struct {
    size_t width;
    size_t places[STAT_COUNT];
    double units[STAT_COUNT]; // in nanoseconds or bytes; NAN for one that is not known
} StatsColumns;

// Which report the current line is the header of.
StatsReport read_headings(const CsvReader *csv, StatsColumns *columns);

static inline Str stat_text(const CsvReader *csv, const StatsColumns *columns, StatsColumn stat) {
    return csv_field(csv, columns->places[stat]);
}

// In nanoseconds, bytes or ones. UNKNOWN for what is no such quantity.
int64_t stat_quantity(const CsvReader *csv, const StatsColumns *columns, StatsColumn stat);

// The rows of a file's first table of one report. What nsys prints around its tables is passed over.
typedef struct {
    CsvReader csv;
    StatsReport wanted;
    StatsColumns columns; // with no width before the table
    bool has_ended;
    size_t later_tables; // with the same columns, and so of another recording
} StatsTable;

// False at the end of the file.
bool next_stats_row(StatsTable *table);
