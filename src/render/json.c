#include "render/json.h"

#include "render/words.h"

void json_put(Json *json, const char *key, Value value) {
    switch (value.type) {
    case VALUE_TEXT: json_put_text(json, key, value.text.data ? value.text : STR("")); break;
    case VALUE_INTEGER: json_put_integer(json, key, value.integer); break;
    case VALUE_REAL: json_nest(json, key, str(exact_real(value.real).text)); break;
    case VALUE_NULL: json_nest(json, key, STR("null")); break;
    }
}

void json_cell(Json *json, const char *key, Value value, Unit unit) {
    if (unit == UNIT_FLAG && value.type == VALUE_INTEGER)
        json_flag(json, key, value.integer != 0);
    else
        json_put(json, key, value);
}

void json_rounded(Json *json, double value) {
    if (isfinite(value))
        json_put_number(json, NULL, "%.4g", value);
    else
        json_put(json, NULL, NO_VALUE);
}

void json_rows(Json *json, const char *key, const Table *table, FILE *out) {
    json_open(json, key, '[');
    for (size_t row = 0; row < table->row_count && !json->failed && !ferror(out); row++) {
        json_open(json, NULL, '{');
        for (size_t column = 0; column < table->column_count && column_is_shown(&table->columns[column]); column++)
            json_cell(json, table->columns[column].name, table_get(table, row, column), table->columns[column].unit);
        json_close(json, '}');
        json_flush(json, out);
    }
    json_close(json, ']');
}
