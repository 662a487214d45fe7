#include "analyze/views/all.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"call", UNIT_TEXT, FOLD_KEY, "a synchronize, or a copy to the host that blocked until it was done"},
    {"operator", UNIT_TEXT, FOLD_KEY, "the outermost one around it"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "the time that the host was blocked"},
    {"max_ns", UNIT_DURATION, FOLD_MAX, "the longest"},
    {"function", UNIT_TEXT, FOLD_KEY, "the user's code that caused it; needs with_stack=True"},
    {"file", UNIT_TEXT, FOLD_KEY, "its source file"},
    {"line", UNIT_ID, FOLD_KEY, "its line, or where it starts"},
};

static bool add_sync(Scope *scope, uint32_t row, Table *rows) {
    const Capture *capture = scope->capture;
    if (!scope_has_span(scope, row)) return true;
    const Frame *frame = users_frame_of_span(capture, scope->analysis->callers, row);
    return table_add(rows, scope_rank(scope), text(span_name(capture, row)),
                     span_name_or_null(capture, outermost_operator(capture, row)), integer(1),
                     integer(span_duration(capture, row)), integer(span_duration(capture, row)),
                     FRAME_VALUES(scope, frame));
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const U32Vec *by_role = spans_by_role(scope->analysis);
    TRY(by_role && python_callers(scope->analysis));
    for (size_t i = 0; i < by_role[ROLE_SYNC].count; i++) TRY(add_sync(scope, by_role[ROLE_SYNC].items[i], rows));
    for (size_t i = 0; i < by_role[ROLE_TRANSFER].count; i++) {
        uint32_t copy = by_role[ROLE_TRANSFER].items[i], call = span_launch(capture, copy);
        if (call != NO_ROW && span_role(capture, call) == ROLE_COPY_CALL &&
            span_end(capture, copy) <= span_end(capture, call) && str_has(span_name(capture, copy), "DtoH"))
            TRY(add_sync(scope, call, rows));
    }
    return true;
}

const View syncs_view = {.name = "syncs",
                         .help = "where the host waited for the device, and the code that made it",
                         VIEW_COLUMNS(columns),
                         .order = "-total_ns rank call operator file line",
                         .map = map,
                         .empty = "The trace has no calls that wait for a device."};
