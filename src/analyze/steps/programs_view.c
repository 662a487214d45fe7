#include "analyze/core/all_views.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"name", UNIT_TEXT, FOLD_KEY,
     "the tf.function, jitted function or XLA module; null for compilation outside any of them"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often it was called, not counting calls from another compiled function"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "CPU time in those calls, which may return before the GPU is done"},
    {"compiling_calls", UNIT_COUNT, FOLD_SUM, "calls that traced or compiled first"},
    {"compile_ns", UNIT_DURATION, FOLD_SUM, "tracing and compiling; for a tf.function, the whole of such a call"},
};

static bool add_track(Scope *scope, const Track *track, Table *rows) {
    const Capture *capture = scope->capture;
    const uint32_t *spans = track_rows(capture, track);
    int64_t compiled_until = -INT64_MAX;
    uint32_t call = NO_ROW, counted = NO_ROW;
    for (size_t i = 0; i < track->count; i++) {
        uint32_t row = spans[i];
        Role role = span_role(capture, row);
        if (!is_program(role) && role != ROLE_COMPILE) continue;
        if (call != NO_ROW && span_start(capture, row) >= span_end(capture, call)) call = NO_ROW;
        bool is_call = is_program(role) && call == NO_ROW;
        bool compiles = role != ROLE_PROGRAM && span_start(capture, row) >= compiled_until;
        if (is_call) call = row;
        if (compiles) compiled_until = span_end(capture, row);
        if (!(is_call || compiles) || !scope_has_span(scope, row)) continue;
        TRY(table_add(rows, scope_rank(scope), span_name_or_null(capture, call), integer(is_call),
                      integer(is_call ? span_duration(capture, row) : 0), integer(compiles && counted != call),
                      integer(compiles ? span_duration(capture, row) : 0)));
        if (compiles) counted = call;
    }
    return true;
}

static bool map(Scope *scope, Table *rows) {
    for (size_t i = 0; i < scope->capture->tracks.count; i++)
        TRY(add_track(scope, &scope->capture->tracks.items[i], rows));
    return true;
}

const View programs_view = {.name = "programs",
                            .help = "compiled functions: their calls, and the time to trace and compile them",
                            VIEW_COLUMNS(columns),
                            .order = "rank -total_ns name",
                            .map = map,
                            .empty = "This needs a profile from TensorFlow or JAX."};
