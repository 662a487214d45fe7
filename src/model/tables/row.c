#include "model/tables/row.h"

Value row_value(Row row, const char *column) {
    size_t at = table_column(row.table, column);
    if (at == row.table->column_count && row.table->unknown_column) *row.table->unknown_column = column;
    return row_exists(row) && at < row.table->column_count ? table_get(row.table, row.index, at) : NO_VALUE;
}

double row_real(Row row, const char *column) {
    Value value = row_value(row, column);
    return value.type == VALUE_REAL ? value.real : value.type == VALUE_INTEGER ? (double)value.integer : NAN;
}

int64_t row_integer(Row row, const char *column) {
    Value value = row_value(row, column);
    return value.type == VALUE_INTEGER ? value.integer : UNKNOWN;
}

Str row_text(Row row, const char *column) {
    Value value = row_value(row, column);
    return value.type == VALUE_TEXT ? value.text : (Str){0};
}

Row row_of_rank(const Table *table, int64_t rank) {
    Row row = {table, 0};
    size_t at = table_column(table, "rank");
    while (row_exists(row) && (at == table->column_count || table_integer(table, row.index, at) != rank)) row.index++;
    return row;
}
