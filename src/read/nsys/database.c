#include "read/nsys/database.h"

#include <inttypes.h>

enum { WRITE_VERSION_AT = 18, READ_VERSION_AT = 19, PAGE_COUNT_AT = 28 };

// SQLite refuses a file that is shorter than its header says, or that wants a write-ahead log beside it.
static bool mend_header(Database *database, size_t *usable, Error *error) {
    Image *image = &database->image;
    Str head = {(const char *)image->bytes, image->size};
    size_t page = sqlite_page_size(head);
    if (page == 0 || image->size < page) return fail(error, "it is a database that is damaged from its first page on");
    *usable = image->size / page * page;
    image->bytes[WRITE_VERSION_AT] = image->bytes[READ_VERSION_AT] = 1;
    if (sqlite_declared_size(head) <= *usable) return true;
    database->missing_bytes = sqlite_declared_size(head) - image->size;
    for (size_t i = 0; i < 4; i++) image->bytes[PAGE_COUNT_AT + i] = (unsigned char)(*usable / page >> (24 - 8 * i));
    return true;
}

bool database_open(Database *database, const char *path, Error *error) {
    *database = (Database){0};
    size_t size;
    TRY(image_open(path, &database->image, error) && mend_header(database, &size, error));
    TRY(sqlite3_open_v2(":memory:", &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK);
    sqlite3 *handle = database->handle;
    // Only a connection that may mend the schema bears with tables that began beyond the cut. The image stays
    // read-only.
    sqlite3_db_config(handle, database->missing_bytes ? SQLITE_DBCONFIG_WRITABLE_SCHEMA : SQLITE_DBCONFIG_DEFENSIVE, 1,
                      NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_drop_modules(handle, NULL);
    int code = sqlite3_deserialize(handle, "main", database->image.bytes, (sqlite3_int64)size, (sqlite3_int64)size,
                                   SQLITE_DESERIALIZE_READONLY);
    if (code == SQLITE_OK)
        code =
            sqlite3_exec(handle, "PRAGMA cell_size_check = ON; SELECT count(*) FROM sqlite_master", NULL, NULL, NULL);
    if (code == SQLITE_OK || code == SQLITE_NOMEM) return code == SQLITE_OK;
    return fail(error, "it is a database that %s, and its list of tables is lost",
                database->missing_bytes ? "was cut short" : "is damaged");
}

void database_close(Database *database) {
    sqlite3_close(database->handle);
    image_close(&database->image);
    arena_free(&database->arena);
}

// The names of a table's stored columns, each between spaces. Empty when there is no such table.
static bool list_columns(Database *database, const char *table, Buffer *names) {
    const char *query = text_format(&database->arena, "PRAGMA table_info(\"%s\")", table);
    TRY(query);
    DatabaseRow *row = NULL;
    bool done = true;
    int code = sqlite3_prepare_v2(database->handle, query, -1, &row, NULL);
    while (done && (code == SQLITE_OK || code == SQLITE_ROW) && (code = sqlite3_step(row)) == SQLITE_ROW)
        done = buffer_format(&database->arena, names, " %.*s ", STR_ARGS(row_text(row, 1)));
    sqlite3_finalize(row);
    return done && code != SQLITE_NOMEM;
}

bool database_has_table(Database *database, const char *table) {
    Buffer names = {0};
    return list_columns(database, table, &names) && names.count;
}

// The row id comes last. NOT INDEXED keeps the rows in its order.
static bool write_query(Database *database, TableScan scan, Str present, Buffer *query) {
    Arena *arena = &database->arena;
    TRY(buffer_add(arena, query, STR("SELECT ")));
    const char *first = NULL;
    for (Str rest = str(scan.columns); rest.length;) {
        Str name = str_take_word(&rest);
        const char *spaced = text_format(arena, " %.*s ", STR_ARGS(name));
        const char *column =
            spaced && str_has(present, spaced) ? text_format(arena, "\"%.*s\"", STR_ARGS(name)) : "NULL";
        TRY(spaced && column && buffer_format(arena, query, "%s, ", column));
        if (!first) first = column;
    }
    TRY(buffer_format(arena, query, "_rowid_ FROM \"%s\" NOT INDEXED", scan.table));
    // An export that names no process has just one.
    return scan.process == UNKNOWN || !first || !strcmp(first, "NULL") ||
           buffer_format(arena, query, " WHERE %s >> %d = %" PRId64, first, ID_BITS, scan.process);
}

typedef struct {
    int64_t last_id;
    bool is_damaged;
} ScanProgress;

// Ids must keep rising or falling, which a damaged tree that holds a page twice would break.
static bool run_pass(Database *database, const char *query, TableScan scan, void *context, const ScanProgress *forward,
                     ScanProgress *pass) {
    DatabaseRow *row = NULL;
    bool done = true;
    int code = sqlite3_prepare_v2(database->handle, query, -1, &row, NULL);
    while (done && (code == SQLITE_OK || code == SQLITE_ROW) && (code = sqlite3_step(row)) == SQLITE_ROW) {
        int64_t id = sqlite3_column_int64(row, sqlite3_column_count(row) - 1);
        if (forward ? id >= pass->last_id || id <= forward->last_id : id <= pass->last_id) break;
        pass->last_id = id;
        done = scan.take(context, row);
    }
    sqlite3_finalize(row);
    pass->is_damaged = code != SQLITE_DONE;
    return done && code != SQLITE_NOMEM;
}

bool database_scan(Database *database, TableScan scan, void *context) {
    Buffer present = {0}, query = {0};
    TRY(list_columns(database, scan.table, &present));
    if (present.count == 0) return true;
    ScanProgress forward = {.last_id = INT64_MIN}, backward = {.last_id = INT64_MAX};
    TRY(write_query(database, scan, buffer_str(&present), &query) &&
        run_pass(database, query.items, scan, context, NULL, &forward));
    // What lies beyond the damage can still be reached from the end.
    return !forward.is_damaged || (vec_push(&database->arena, &database->damaged_tables, scan.table) &&
                                   buffer_add(&database->arena, &query, STR(" ORDER BY _rowid_ DESC")) &&
                                   run_pass(database, query.items, scan, context, &forward, &backward));
}
