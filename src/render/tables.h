// A table as text, CSV or JSON. Each returns false only when memory runs out; the caller checks the stream.
#pragma once

#include "render/words.h"

// For reading: figures with units, long names cut, and no column that is null throughout. `limit` 0 means all rows.
bool print_table_text(FILE *out, const Table *table, size_t limit, Screen screen);

// Text that a spreadsheet would take for a formula gets an apostrophe before it.
bool print_table_csv(FILE *out, const Table *table);

// An array of row objects.
bool print_table_json(FILE *out, const Table *table);
