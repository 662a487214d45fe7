// Views and SQL.
#include "engine/query/sql.h"
#include "library/call.h"
#include "options/view_options.h"

static bool find_named_view(const LibraryCall *call, const View **view, Error *error) {
    return find_view(call_option(call, "name"), call_option(call, "by"), view, error);
}

// Lists the views, or one view's columns.
LIBRARY_CALL(views) {
    const View *view;
    if (!call_option(call, "name")) return list_views(&call->table);
    return find_named_view(call, &view, error) && list_columns(view, &call->table);
}

// The text says what would fill a view that has no rows.
LIBRARY_CALL(view) {
    Request request = {.result = &call->table};
    Question question;
    TRY(find_named_view(call, &request.view, error) && call_question(call, &question, error));
    call->error_kind = ERROR_OF_QUESTION;
    TRY(read_view_parameters(&call->arguments, request.view, &question, error));
    call->error_kind = ERROR_OF_INPUT;
    TRY(run_views(&call->opened->job.run, &question, &request, 1, error));
    return call->table.row_count || buffer_add(call_arena(call), &call->text, str(request.view->empty));
}

LIBRARY_CALL(sql) {
    Question question;
    TRY(call_question(call, &question, error));
    call->error_kind = ERROR_OF_QUESTION;
    return run_sql(&call->opened->job.run, &question, call_option(call, "query"), &call->table, error);
}

// Only checks the selection.
LIBRARY_CALL(check) { return call_question(call, &(Question){0}, error); }
