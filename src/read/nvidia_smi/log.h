// What the three layouts of nvidia-smi's logs share: each gives rows, of one GPU at one time.
#pragma once

#include "model/builder.h"
#include "read/csv.h"
#include "read/nvidia_smi/fields.h"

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
    VEC(LogRow) rows;
    VEC(Cell) cells;
    bool has_times, lacks_date;
    size_t broken_rows, odd_values, first_odd_line;
    const char *first_fault; // of the broken rows
} SmiLog;

bool log_add_row(SmiLog *log, LogRow row);
// Adds to the last row. Of several columns that give one metric, as the kinds of power draw do, the first counts.
bool log_add_value(SmiLog *log, const SmiField *field, Str text);
// `fault` reads on from "line 3".
bool log_skip_line(SmiLog *log, const char *fault);

// What the head of a file shows of one layout.
typedef enum {
    MATCH_NONE,
    MATCH_NO_HEADER,
    MATCH_IN_PASSING, // as when a job's script runs nvidia-smi once
    MATCH_LOG,
} LayoutMatch;

typedef struct {
    LayoutMatch (*recognize)(CsvReader *head);
    bool (*read)(SmiLog *log);
    const char *no_header; // the refusal
} SmiLayout;

extern const SmiLayout query_layout, dmon_layout, table_layout;
