// The model's values and tables, for the JSON writer.
#pragma once

#include "base/json/writer.h"
#include "model/tables/table.h"

void json_put(Json *json, const char *key, Value value);
// The same, but a flag is true or false.
void json_cell(Json *json, const char *key, Value value, Unit unit);
// To four significant digits, which is all that a chart can show.
void json_rounded(Json *json, double value);

// An array of row objects. It is flushed to `out` as it grows.
void json_rows(Json *json, const char *key, const Table *table, FILE *out);
