#include "analyze/budget/attribution.h"
#include "analyze/core/all_views.h"
#include "analyze/device/syncs.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"call", UNIT_TEXT, FOLD_KEY,
     "a synchronize call, or a blocking copy to the CPU; null if only stack samples showed the wait"},
    {"operator", UNIT_TEXT, FOLD_KEY, "the outermost operator around the call"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "the time for which the CPU was blocked"},
    {"max_ns", UNIT_DURATION, FOLD_MAX, "the longest wait"},
    {"function", UNIT_TEXT, FOLD_KEY, "the user's code that caused it; needs with_stack=True"},
    {"file", UNIT_TEXT, FOLD_KEY, "its source file"},
    {"line", UNIT_ID, FOLD_KEY, "its line, or where it starts"},
    {"idle_ns", UNIT_DURATION, FOLD_SUM,
     "GPU idle time after the wait, which the CPU would have avoided by queuing work ahead"},
    {"_lead_ns", UNIT_DURATION, FOLD_SUM, ""},
    {"_family", UNIT_ID, FOLD_FIRST, ""}, // the operator's OperatorFamily, or with no operator the call's
};

static bool add_sync(Scope *scope, const Sync *sync, Table *rows) {
    const Capture *capture = scope->capture;
    bool is_call = sync->row != NO_ROW, has_device = scope->analysis->attribution->basis != BASIS_HOST;
    const Frame *frame = !capture->frames.count ? NULL
                         : is_call              ? users_frame_of_span(capture, scope->analysis->callers, sync->row)
                                                : users_frame(capture, sync->stack);
    int64_t length = interval_length(sync->time);
    uint32_t op = outermost_operator(capture, sync->row), outermost = op == NO_ROW ? sync->row : op;
    return table_add(rows, scope_rank(scope), span_name_or_null(capture, sync->row), span_name_or_null(capture, op),
                     is_call ? integer(1) : NO_VALUE, integer(length), is_call ? integer(length) : NO_VALUE,
                     FRAME_VALUES(scope, frame), has_device ? integer(sync->idle) : NO_VALUE, integer(sync->lead),
                     integer(is_call ? span_traits(capture, outermost)->family : FAMILY_OTHER));
}

static bool map(Scope *scope, Table *rows) {
    Syncs syncs;
    TRY(find_syncs(scope, &syncs) && (!scope->capture->frames.count || python_callers(scope->analysis)));
    for (size_t i = 0; i < syncs.count; i++) TRY(add_sync(scope, &syncs.items[i], rows));
    return true;
}

const View syncs_view = {.name = "syncs",
                         .help = "where the CPU waited for the GPU, and the code that caused it",
                         VIEW_COLUMNS(columns),
                         .order = "-total_ns rank call operator file line",
                         .map = map,
                         .empty = "The trace has no calls that wait for a device."};
