#include "analyze/steps/evaluation.h"

typedef struct {
    const Capture *capture;
    const uint32_t *rows;
    size_t count;
    bool has_loader;
    bool is_compiled; // each step was recorded as one backward span, with no forward span to part it from the last
    size_t learning_phases;         // backward passes, or updates where there are none
    uint32_t *learning_phases_with; // by label: how many backward passes or updates such a forward pass came before
} PhaseSequence;

static Role role_at(const PhaseSequence *phases, size_t index) {
    return span_role(phases->capture, phases->rows[index]);
}

static bool count_learning_phases(Arena *arena, PhaseSequence *phases) {
    const Capture *capture = phases->capture;
    uint32_t *last_seen = arena_new(arena, uint32_t, capture->labels.count);
    TRY(last_seen && (phases->learning_phases_with = arena_new(arena, uint32_t, capture->labels.count)));
    for (size_t i = 0; i < phases->count; i++) {
        uint32_t label = capture->spans.label.items[phases->rows[i]];
        Role role = role_at(phases, i);
        phases->has_loader |= role == ROLE_INPUT && phases->learning_phases > 0;
        bool is_whole_pass = role == ROLE_BACKWARD && phases->is_compiled;
        phases->learning_phases += learns(role) && (i == 0 || is_whole_pass || !learns(role_at(phases, i - 1)));
        if (is_forward(role) && last_seen[label] != phases->learning_phases + 1) phases->learning_phases_with[label]++;
        last_seen[label] = (uint32_t)phases->learning_phases + 1;
    }
    return true;
}

// A batch is the run of phases from one request for data to the next. Nothing is learnt from a validation batch.
static void mark_evaluation(const PhaseSequence *phases, bool *is_eval) {
    bool teaches = false;
    for (size_t i = phases->count; i-- > 0;) {
        Role role = role_at(phases, i);
        if (learns(role)) teaches = true;
        if (is_input(role)) teaches = false;
        // With no loader to part batches, what is missing from most steps is not part of a step.
        uint32_t label = phases->capture->spans.label.items[phases->rows[i]];
        bool is_occasional =
            !phases->has_loader && 4 * (size_t)phases->learning_phases_with[label] < phases->learning_phases;
        // On the batch that then teaches, in most steps, the model is making its own labels or choosing its own
        // actions.
        bool is_part_of_step =
            phases->has_loader && teaches && 2 * (size_t)phases->learning_phases_with[label] > phases->learning_phases;
        is_eval[i] =
            (role == ROLE_HELD_OUT && !is_part_of_step) || (role == ROLE_INFERENCE && (!teaches || is_occasional));
    }
    // The loss module and the iterator's end follow the model's pass; requests for data go with what they feed.
    for (size_t i = 1; i < phases->count; i++)
        if (is_eval[i - 1] && (role_at(phases, i) == ROLE_INFERENCE || role_at(phases, i) == ROLE_INPUT_END))
            is_eval[i] = true;
    for (size_t i = phases->count - 1; i-- > 0;)
        if (is_eval[i + 1] && (role_at(phases, i) == ROLE_INPUT || role_at(phases, i) == ROLE_INPUT_START))
            is_eval[i] = true;
}

// Markers with no training between them are one pass.
static bool from_markers(Analysis *analysis, Loop *loop, I64Vec *batch_ends) {
    const Capture *capture = analysis->capture;
    const Track *track = &capture->tracks.items[loop->track];
    const uint32_t *rows = track_rows(capture, track);
    bool in_pass = false;
    for (size_t i = 0; i < track->count; i++) {
        Role role = span_role(capture, rows[i]);
        Interval time = span_interval(capture, rows[i]);
        if (in_pass && time.start < vec_last(batch_ends)) continue;
        if (role == ROLE_STEP || learns(role)) in_pass = false;
        if (role != ROLE_EVAL_STEP) continue;
        TRY(intervals_add(&analysis->arena, &loop->evaluation,
                          (Interval){in_pass ? vec_last(batch_ends) : time.start, time.end}));
        if (in_pass) vec_last(batch_ends) = time.start;
        TRY(vec_push(&analysis->arena, batch_ends, time.end));
        in_pass = true;
    }
    return true;
}

bool find_evaluation(Analysis *analysis, Loop *loop, I64Vec *batch_ends) {
    Arena *arena = &analysis->arena;
    const Capture *capture = analysis->capture;
    if (analysis->by_role[ROLE_EVAL_STEP].count) return from_markers(analysis, loop, batch_ends);
    PhaseSequence phases = {.capture = capture, .rows = loop->phases.items, .count = loop->phases.count};
    phases.is_compiled = shows(&capture->facts, SHOWS_WHOLE_JOB) && analysis->by_role[ROLE_FORWARD].count == 0;
    TRY(count_learning_phases(arena, &phases));
    if (phases.learning_phases == 0) return true;
    bool *is_eval = arena_new(arena, bool, phases.count);
    TRY(is_eval);
    mark_evaluation(&phases, is_eval);
    int64_t pass_start = 0;
    uint32_t first_forward = NO_ROW; // its label coming again starts another batch
    for (size_t i = 0; i < phases.count; i++) {
        if (!is_eval[i]) continue;
        uint32_t row = phases.rows[i], label = capture->spans.label.items[row];
        if (i == 0 || !is_eval[i - 1]) {
            pass_start = span_start(capture, row);
            first_forward = NO_ROW;
        } else if (first_forward != NO_ROW && (role_at(&phases, i) == ROLE_INPUT || label == first_forward)) {
            TRY(vec_push(arena, batch_ends, span_end(capture, phases.rows[i - 1])));
            first_forward = NO_ROW;
        }
        if (first_forward == NO_ROW && is_forward(role_at(&phases, i))) first_forward = label;
        if (i + 1 < phases.count && is_eval[i + 1]) continue;
        TRY(vec_push(arena, batch_ends, span_end(capture, row)) &&
            intervals_add(arena, &loop->evaluation, (Interval){pass_start, span_end(capture, row)}));
    }
    return true;
}
