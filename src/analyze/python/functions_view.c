#include "analyze/core/all_views.h"
#include "analyze/python/profiles.h"

static const Column columns[] = {
    {"function", UNIT_TEXT, FOLD_KEY, "its plain name"},
    {"file", UNIT_TEXT, FOLD_KEY, "null for a built-in"},
    {"line", UNIT_ID, FOLD_KEY, "where it starts"},
    {"self_ns", UNIT_DURATION, FOLD_SUM,
     "the time in the function itself, running or waiting; with stack samples this includes native calls"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "the time including the functions that it calls; recursion counts once"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often it was called; null with stack samples"},
    {"user_code", UNIT_FLAG, FOLD_MAX, "not part of Python or of an installed package"},
};

typedef struct {
    Frame frame;
    int64_t self, total, calls;
    int64_t counted_until; // the sample, or the end of the call, that `total` already holds
    uint32_t counted_track;
} FunctionTotals;

static bool group_frames(Scope *scope, uint32_t **of_frame, FunctionTotals **functions, size_t *count) {
    const Capture *capture = scope->capture;
    Interner keys = {0};
    *of_frame = arena_new(scope->arena, uint32_t, capture->frames.count);
    TRY(*of_frame && (*functions = arena_new(scope->arena, FunctionTotals, capture->frames.count)));
    for (size_t i = 0; i < capture->frames.count; i++) {
        Frame frame = capture->frames.items[i];
        uint32_t key[] = {frame.function, frame.file, frame.first_line};
        TRY(intern(scope->arena, &keys, KEY_OF(key), &(*of_frame)[i]));
        frame.line = frame.first_line;
        (*functions)[(*of_frame)[i]] = (FunctionTotals){.frame = frame, .counted_until = UNKNOWN};
    }
    *count = interner_count(&keys);
    return true;
}

static void add_samples(const Scope *scope, const uint32_t *of_frame, FunctionTotals *functions) {
    const Capture *capture = scope->capture;
    for (size_t i = 0; i < capture->samples.count; i++) {
        const Sample *sample = &capture->samples.items[i];
        if (!interval_holds(scope_window(scope), sample->time)) continue;
        for (uint32_t stack = sample->stack; stack != NO_ROW; stack = stack_caller(capture, stack)) {
            FunctionTotals *function = &functions[of_frame[capture->stacks.items[stack].frame]];
            if (stack == sample->stack) function->self = add_capped(function->self, sample->weight);
            if (function->counted_until != (int64_t)i) function->total = add_capped(function->total, sample->weight);
            function->counted_until = (int64_t)i;
        }
    }
}

static FunctionTotals *function_of_call(const Capture *capture, const uint32_t *of_frame, FunctionTotals *functions,
                                        uint32_t row) {
    const Label *label = span_label(capture, row);
    return label->kind == KIND_PYTHON && label->stack != NO_ROW
               ? &functions[of_frame[capture->stacks.items[label->stack].frame]]
               : NULL;
}

static void add_calls(const Scope *scope, const uint32_t *of_frame, FunctionTotals *functions) {
    const Capture *capture = scope->capture;
    for (size_t i = 0; i < capture->order.count; i++) {
        uint32_t row = capture->order.items[i];
        FunctionTotals *function = function_of_call(capture, of_frame, functions, row);
        if (!function) continue;
        int64_t duration = span_duration(capture, row);
        // Even a call that is not selected is no part of its caller's own time.
        uint32_t outer = span_parent(capture, row);
        while (outer != NO_ROW && !function_of_call(capture, of_frame, functions, outer))
            outer = span_parent(capture, outer);
        FunctionTotals *caller = outer != NO_ROW && scope_has_span(scope, outer)
                                     ? function_of_call(capture, of_frame, functions, outer)
                                     : NULL;
        if (caller) caller->self = add_capped(caller->self, -duration);
        if (!scope_has_span(scope, row)) continue;
        function->calls++;
        function->self = add_capped(function->self, duration);
        if (function->counted_track != span_track(capture, row) ||
            function->counted_until <= span_start(capture, row)) {
            function->total = add_capped(function->total, duration);
            function->counted_until = span_end(capture, row);
            function->counted_track = span_track(capture, row);
        }
    }
}

// Returns whether the question selects any profile.
static bool add_profiles(const Scope *scope, const bool *selected, const uint32_t *of_frame,
                         FunctionTotals *functions) {
    bool any = false;
    for (size_t i = 0; i < scope->capture->profile_calls.count; i++) {
        const ProfileCall *call = &scope->capture->profile_calls.items[i];
        if (!selected[call->profile] || call->caller != NO_ROW) continue;
        FunctionTotals *function = &functions[of_frame[call->frame]];
        function->self = add_capped(function->self, call->self);
        function->total = add_capped(function->total, call->total);
        function->calls = add_capped(function->calls, max_i64(call->calls, 0));
        any = true;
    }
    return any;
}

static bool map(Scope *scope, Table *rows) {
    uint32_t *of_frame;
    FunctionTotals *functions;
    size_t count;
    TRY(group_frames(scope, &of_frame, &functions, &count));
    const bool *selected = selected_profiles(scope);
    TRY(selected);
    if (!add_profiles(scope, selected, of_frame, functions))
        (scope->capture->samples.count ? add_samples : add_calls)(scope, of_frame, functions);
    for (size_t i = 0; i < count; i++) {
        const FunctionTotals *function = &functions[i];
        const Frame *frame = &function->frame;
        if (function->total || function->calls)
            TRY(table_add(rows, FRAME_VALUES(scope, frame), integer(function->self), integer(function->total),
                          function->calls ? integer(function->calls) : NO_VALUE, integer(frame->flags & FRAME_USER)));
    }
    return true;
}

const View functions_view = {
    .name = "functions",
    .help = "Python functions, from the selected profiles or else from stack samples or traced calls",
    VIEW_COLUMNS(columns),
    .order = "-self_ns -total_ns function file line",
    .map = map,
    .empty = "Functions need `stepscope record`, a Python profile, or a trace with Python calls (with_stack=True in a "
             "current PyTorch)."};
