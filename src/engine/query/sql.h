// Read-only SQL over every view.
#pragma once

#include "engine/query/query.h"

// The caller frees `result`, even after a failure. A wrong query fails with SQLite's own message.
bool run_sql(Run *run, const Question *question, const char *query, Table *result, Error *error);

// The value of `:name` in a query.
typedef struct {
    const char *name;
    Value value; // text or a real
} SqlBinding;

// All zeros ask for nothing.
typedef struct {
    const SqlBinding *bindings;
    size_t binding_count;
    int64_t time_limit_ns; // of processor time
    size_t most_rows;      // the result ends there
    bool only_prepares;    // the result has its columns, and no rows
    size_t most_bytes;     // of text in the result, and a sixteenth of it in one value; more is a failure
} SqlOptions;

bool run_sql_with(Run *run, const Question *question, const char *query, SqlOptions options, Table *result,
                  Error *error);
