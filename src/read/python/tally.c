#include "read/python/tally.h"

#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "read/python_frames.h"

#include <math.h>

int64_t bounded_ns(double ns) { return ns > 0 ? llround(fmin(ns, (double)LONGEST_TIME)) : 0; }

bool tally_profile(Tally *tally, const char *profiler, const char *timer, Str thread, uint32_t *profile) {
    Builder *builder = tally->builder;
    Profile row = {.step = UNKNOWN};
    *profile = (uint32_t)builder->capture->profiles.count;
    return builder_string(builder, str(profiler), &row.profiler) && builder_string(builder, str(timer), &row.timer) &&
           builder_valid_string(builder, thread, &row.thread) &&
           vec_push(&builder->capture->arena, &builder->capture->profiles, row);
}

bool tally_frame(Tally *tally, Str function, Str file, int64_t line, bool is_definition, uint32_t *row) {
    Frame frame = {.line = file.length && line > 0 && line <= UINT32_MAX ? (uint32_t)line : 0,
                   .flags = is_users_file(file) ? FRAME_USER : 0};
    if (is_definition) frame.first_line = frame.line;
    return builder_valid_string(tally->builder, function, &frame.function) &&
           builder_valid_string(tally->builder, file, &frame.file) && builder_frame(tally->builder, frame, row);
}

bool tally_json_frame(Tally *tally, Str function, Str file, Str line, bool is_definition, uint32_t *frame) {
    Buffer *text = &tally->decoded;
    text->count = 0;
    TRY(json_decode(&tally->arena, text, function));
    size_t split = text->count;
    if (str_starts(file, "\"") && !str_is(file, "\"<built-in>\"")) TRY(json_decode(&tally->arena, text, file));
    Str both = buffer_str(text);
    return tally_frame(tally, (Str){both.data, split}, str_skip(both, split), parse_integer(line), is_definition,
                       frame);
}

static bool cause_of_stack(Tally *tally, uint32_t stack, uint32_t *found) {
    const Capture *capture = tally->builder->capture;
    TRY(vec_cover(&tally->arena, &tally->causes, capture->frames.count));
    *found = CAUSE_HOST;
    for (size_t depth = 1; stack != NO_ROW; stack = stack_caller(capture, stack), depth++) {
        tally->is_too_deep = depth > DEEPEST_STACK;
        TRY(!tally->is_too_deep);
        const Frame *frame = stack_frame(capture, stack);
        uint8_t *known = &tally->causes.items[capture->stacks.items[stack].frame];
        if (!*known)
            *known = (uint8_t)(1 + cause_of_python_frame(capture_text(capture, frame->file),
                                                         capture_text(capture, frame->function)));
        Cause cause = *known - 1U;
        // A closure runs forward and backward passes inside the update; those are not the update's time.
        if (cause < *found && !(*found == CAUSE_COMPUTE && cause == CAUSE_OPTIMIZER)) *found = cause;
    }
    return true;
}

bool tally_stack(Tally *tally, uint32_t profile, uint32_t stack, int64_t time) {
    if (time <= 0 || stack == NO_ROW) return true;
    Capture *capture = tally->builder->capture;
    uint32_t key[] = {profile, stack}, id;
    TRY(intern(&tally->arena, &tally->weighed, KEY_OF(key), &id));
    ProfileStack row = {.profile = profile, .stack = stack};
    if (tally->first_weight + id == capture->profile_stacks.count)
        TRY(cause_of_stack(tally, stack, &row.cause) && vec_push(&capture->arena, &capture->profile_stacks, row));
    int64_t *sum = &capture->profile_stacks.items[tally->first_weight + id].time;
    *sum = min_i64(*sum + time, LONGEST_TIME);
    return true;
}

typedef struct {
    Tally *tally;
    size_t first;
    Interner keys;
    VEC(size_t) counted_for; // by key: one more than the stack that its total last took in
} Totals;

static bool count_call(Totals *totals, size_t index, uint32_t frame, uint32_t caller, bool is_innermost) {
    Capture *capture = totals->tally->builder->capture;
    const ProfileStack *weight = &capture->profile_stacks.items[index];
    uint32_t key[] = {weight->profile, frame, caller}, id;
    TRY(intern(&totals->tally->arena, &totals->keys, KEY_OF(key), &id) &&
        vec_cover(&totals->tally->arena, &totals->counted_for, id));
    if (totals->first + id == capture->profile_calls.count)
        TRY(vec_push(&capture->arena, &capture->profile_calls,
                     (ProfileCall){.profile = weight->profile,
                                   .frame = frame,
                                   .caller = caller,
                                   .calls = UNKNOWN,
                                   .primitive_calls = UNKNOWN}));
    ProfileCall *call = &capture->profile_calls.items[totals->first + id];
    if (is_innermost) call->self = add_capped(call->self, weight->time);
    if (totals->counted_for.items[id] != index + 1) call->total = add_capped(call->total, weight->time);
    totals->counted_for.items[id] = index + 1;
    return true;
}

// The frames of one function differ in the line that was running.
static bool function_of(Builder *builder, uint32_t stack, uint32_t *function) {
    *function = NO_ROW;
    if (stack == NO_ROW) return true;
    Frame frame = *stack_frame(builder->capture, stack);
    frame.line = frame.first_line;
    return builder_frame(builder, frame, function);
}

bool tally_functions_of_stacks(Tally *tally) {
    const Capture *capture = tally->builder->capture;
    Totals totals = {.tally = tally, .first = capture->profile_calls.count};
    for (size_t i = tally->first_weight; i < capture->profile_stacks.count; i++) {
        uint32_t innermost = capture->profile_stacks.items[i].stack, function, caller;
        TRY(function_of(tally->builder, innermost, &function));
        for (uint32_t stack = innermost; stack != NO_ROW; stack = stack_caller(capture, stack), function = caller)
            TRY(function_of(tally->builder, stack_caller(capture, stack), &caller) &&
                count_call(&totals, i, function, NO_ROW, stack == innermost) &&
                (caller == NO_ROW || count_call(&totals, i, function, caller, stack == innermost)));
    }
    return true;
}
