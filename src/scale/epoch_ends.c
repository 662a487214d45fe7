#include "scale/epoch_ends.h"

#include "analyze/steps/loop.h"

static const Column columns[] = {{"capture", UNIT_ID, FOLD_KEY},
                                 {"epoch", UNIT_ID, FOLD_KEY},
                                 {"closed", UNIT_COUNT, FOLD_SUM},
                                 {"clipped", UNIT_COUNT, FOLD_SUM},
                                 {"profiled", UNIT_COUNT, FOLD_SUM}};

// When the iterator that fed the last backward passes or updates ran out, or UNKNOWN. One that was made after them, as
// for validation, has an end of its own.
static int64_t end_of_input(const Capture *capture, const Loop *loop) {
    int64_t end = UNKNOWN;
    size_t newer = 0;
    for (size_t i = 0; i < loop->phases.count; i++) {
        Role role = span_role(capture, loop->phases.items[i]);
        if (role == ROLE_INPUT_START) {
            newer++;
        } else if (role == ROLE_INPUT_END && newer) {
            newer--;
        } else if (role == ROLE_INPUT_END) {
            end = span_start(capture, loop->phases.items[i]);
        } else if (learns(role) && newer) {
            newer = 0;
            end = UNKNOWN;
        }
    }
    return end;
}

// A loop that reads ahead finds the end a step early. One that goes on for longer is replaying what it has kept.
static bool has_run_out(const Capture *capture, const Loop *loop) {
    int64_t end = end_of_input(capture, loop);
    size_t later_steps = 0;
    if (end == UNKNOWN) return false;
    for (size_t i = first_step_after(loop, end); i < loop->steps.count; i++)
        later_steps += !loop->steps.items[i].is_eval && loop->steps.items[i].time.start > end;
    return later_steps <= 1;
}

// A trainer goes on counting from its checkpoint. At an epoch's start, the count is that of the epochs before it.
static bool is_resumed(const Step *first) { return first->steps_in_call && first->number > 0; }

static bool follows_its_like(const Step *first, int64_t steps) {
    return first->number % steps == 0 && first->number / steps == first->epoch;
}

static bool map(Scope *scope, Table *rows) {
    Interval selected;
    TRY(scope_loop(scope, &selected));
    const Loop *loop = scope->analysis->loop;
    const Step *steps = loop->steps.items;
    bool has_begun = false;
    for (size_t first = 0, end = 0; first < loop->steps.count; first = end) {
        int64_t inside = 0, clipped = 0, profiled = 0, training = 0;
        for (; end < loop->steps.count && steps[end].epoch == steps[first].epoch; end++) {
            bool is_inside = interval_holds(selected, steps[end].time.start);
            inside += is_inside;
            training += !steps[end].is_eval;
            clipped += !is_inside && !steps[end].is_eval;
            profiled += is_inside && steps[end].is_profiled;
        }
        if (steps[first].epoch == UNKNOWN || !training) continue;
        bool is_closed = !has_begun && is_resumed(&steps[first])
                             ? follows_its_like(&steps[first], training)
                             : end < loop->steps.count || has_run_out(scope->capture, loop);
        has_begun = true;
        if (!inside) continue;
        TRY(table_add(rows, integer(scope->analysis->number), integer(steps[first].epoch), integer(is_closed),
                      integer(clipped), integer(profiled)));
    }
    return true;
}

const View epoch_ends_view = {.name = "epoch_ends", VIEW_COLUMNS(columns), .order = "capture epoch", .map = map};
