// Reads a table's cells by the names of their columns. A row past the end has only nulls.
#pragma once

#include "model/tables/table.h"

typedef struct {
    const Table *table;
    size_t index;
} Row;

#define EACH_ROW(row, rows)                                                                                            \
    for (Row row = {rows, 0}; row_exists(row); (row).index++) // NOLINT(bugprone-macro-parentheses)

static inline bool row_exists(Row row) { return row.index < row.table->row_count; }

Value row_value(Row row, const char *column);
// NAN, UNKNOWN, or an empty Str with NULL data for a null.
double row_real(Row row, const char *column);
int64_t row_integer(Row row, const char *column);
Str row_text(Row row, const char *column);

static inline bool row_is(Row row, const char *column, const char *text) { return str_is(row_text(row, column), text); }

// The first row whose `rank` is this.
Row row_of_rank(const Table *table, int64_t rank);
