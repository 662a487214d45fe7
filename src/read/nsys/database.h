// Scans the tables of an export. The file is not trusted: only ordinary tables are read, so none of its SQL ever runs.
// Tables and columns vary by version; one that is absent reads as empty or null.
#pragma once

#include "base/numbers.h"
#include "read/nsys/image.h"

#include <sqlite3.h>

typedef struct {
    Arena arena;
    Image image;
    sqlite3 *handle;
    uint64_t missing_bytes; // of a file that was cut short
    TextVec damaged_tables; // those that could be read only in part
} Database;

// Close it even if opening failed.
bool database_open(Database *database, const char *path, Error *error);
void database_close(Database *database);

bool database_has_table(Database *database, const char *table);

typedef sqlite3_stmt DatabaseRow;

typedef struct {
    const char *table;
    const char *columns; // separated by spaces
    int64_t process;     // keeps the rows whose first column is a global id within it; UNKNOWN keeps all
    bool (*take)(void *context, DatabaseRow *row);
} TableScan;

// Goes on past damage as far as it can. Fails only when memory runs out or `take` fails.
bool database_scan(Database *database, TableScan scan, void *context);

// A global id is a machine, a process id and a thread id. All but the last make up a "process" here.
enum { ID_BITS = 24, ID_MASK = (1 << ID_BITS) - 1 };

static inline int64_t row_integer(DatabaseRow *row, int column) {
    return sqlite3_column_type(row, column) == SQLITE_INTEGER ? sqlite3_column_int64(row, column) : UNKNOWN;
}

// Up to any NUL; with NULL data for a null.
static inline Str row_text(DatabaseRow *row, int column) { return str((const char *)sqlite3_column_text(row, column)); }
