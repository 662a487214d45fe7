// What sql.c installs in its connection.
#pragma once

#include "engine/query/query.h"

#include <sqlite3.h>

typedef struct {
    Run *run;
    Question question, host_question;
} SqlContext;

// Each returns an SQLite result code. `context` must outlive the connection.
int install_view_tables(sqlite3 *database, SqlContext *context);
int install_functions(sqlite3 *database);
