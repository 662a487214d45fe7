// Read-only SQL over every view.
#pragma once

#include "engine/query.h"

// The caller frees `result`, even after a failure. A wrong query fails with SQLite's own message.
bool run_sql(Run *run, const Question *question, const char *query, Table *result, Error *error);
