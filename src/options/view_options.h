// What may be asked of the views, for `stepscope show` and Python alike.
#pragma once

#include "analyze/core/view.h"
#include "options/command.h"

// The caller frees the table, even after a failure.
bool list_views(Table *table);
bool list_columns(const View *view, Table *table);

// Takes each --param.
bool read_view_parameters(const Arguments *arguments, const View *view, Question *question, Error *error);
