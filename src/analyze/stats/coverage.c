#include "analyze/stats/coverage.h"

#include "analyze/steps/loop.h"

static const Column columns[] = {{"name", UNIT_TEXT, FOLD_KEY, ""}, {"steps", UNIT_COUNT, FOLD_SUM, ""}};

static bool add_named_ranges(Scope *scope, size_t steps, Table *rows) {
    const Capture *capture = scope->capture;
    IntMap seen = {0};
    for (const Label *label = capture->labels.items; label < capture->labels.items + capture->labels.count; label++) {
        if (label->kind != KIND_ANNOTATION || int_map_get(&seen, label->name) != NO_ROW) continue;
        TRY(int_map_put(scope->arena, &seen, label->name, 0) &&
            table_add(rows, text(capture_text(capture, label->name)), count_of(steps)));
    }
    return true;
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const Loop *loop = find_loop(scope->analysis);
    TRY(loop);
    bool *is_traced = arena_new(scope->arena, bool, loop->steps.count);
    TRY(is_traced);
    for (uint32_t row = 0; row < span_count(capture) && shows(&capture->facts, SHOWS_WHOLE_JOB); row++) {
        if (span_kind(capture, row) != KIND_OPERATOR && span_kind(capture, row) != KIND_KERNEL) continue;
        const Step *step = step_at(loop, issue_time(capture, row));
        if (step) is_traced[step - loop->steps.items] = true;
    }
    size_t selected = 0, traced = 0;
    for (size_t i = 0; i < loop->steps.count; i++) {
        const Step *step = &loop->steps.items[i];
        if (step->is_eval || interval_length(interval_clip(step->time, scope_window(scope))) == 0) continue;
        selected++;
        traced += is_traced[i] || !shows(&capture->facts, SHOWS_WHOLE_JOB);
    }
    return table_add(rows, NO_VALUE, count_of(traced)) &&
           (!shows(&capture->facts, SHOWS_WHOLE_JOB) || add_named_ranges(scope, selected, rows));
}

const View coverage_view = {.name = "coverage", VIEW_COLUMNS(columns), .order = "name", .map = map};
