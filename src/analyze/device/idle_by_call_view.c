#include "analyze/budget/attribution.h"
#include "analyze/core/all_views.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"name", UNIT_TEXT, FOLD_KEY, "the outermost operator, named range or Python function that launches no GPU work"},
    {"kind", UNIT_TEXT, FOLD_KEY, "operator, annotation or python"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often"},
    {"time_ns", UNIT_DURATION, FOLD_SUM, "the part of the budget's `host` time that was spent in it"},
};

// Empty for a span whose name would tell nothing, as a wrapper's does not.
static Str telling_name(const Capture *capture, uint32_t row) {
    const Label *label = span_label(capture, row);
    if (label->role == ROLE_STEP || label->role == ROLE_EVAL_STEP) return STR("");
    if (label->kind == KIND_OPERATOR || label->kind == KIND_ANNOTATION) return span_name(capture, row);
    if (label->kind != KIND_PYTHON || label->stack == NO_ROW) return STR("");
    Str function = capture_text(capture, stack_frame(capture, label->stack)->function);
    return str_starts_any(function, "__ <") || str_has_any(function, "wrapper wrapped decorate inner") ? STR("")
                                                                                                       : function;
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const Attribution *attribution = attribute_time(scope->analysis);
    Interval loop;
    TRY(attribution && scope_loop(scope, &loop));
    if (attribution->basis != BASIS_DEVICE_TRACE || scope->analysis->loop->track == NO_ROW) return true;
    const Track *track = &capture->tracks.items[scope->analysis->loop->track];
    const int64_t *launched = device_times(scope->analysis);
    const U32Vec *launches = &scope->analysis->by_role[ROLE_LAUNCH];
    TRY(launched);
    int64_t taken_until = -INT64_MAX;
    for (size_t i = 0, next = 0; i < track->count; i++) {
        uint32_t row = track_rows(capture, track)[i];
        Interval time = span_interval(capture, row);
        if (time.start < taken_until || launched[row]) continue;
        // Python calls have a tree of their own, which holds no launches.
        while (next < launches->count && span_start(capture, launches->items[next]) < time.start) next++;
        Str name = telling_name(capture, row);
        if (!name.length || (next < launches->count && span_start(capture, launches->items[next]) < time.end)) continue;
        taken_until = time.end;
        int64_t idle = intervals_length_within(&attribution->by_cause[CAUSE_HOST], interval_clip(time, loop));
        if (idle)
            TRY(table_add(rows, scope_rank(scope), text(name), word(kind_name(span_kind(capture, row))), integer(1),
                          integer(idle)));
    }
    return true;
}

const View idle_by_call_view = {.name = "idle_by_call",
                                .help = "the calls on the CPU during which the GPU was idle",
                                VIEW_COLUMNS(columns),
                                .order = "-time_ns rank name",
                                .map = map,
                                .empty = NEEDS_DEVICE_TRACE};
