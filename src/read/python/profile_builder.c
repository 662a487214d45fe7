#include "read/python/profile_builder.h"

#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "read/python_frames.h"

#include <math.h>

int64_t bounded_ns(double ns) { return ns > 0 ? llround(fmin(ns, (double)LONGEST_TIME)) : 0; }

bool profiles_begin(ProfileBuilder *profiles, const char *profiler, const char *timer, Str thread, uint32_t *profile) {
    Builder *builder = profiles->builder;
    Profile row = {.step = UNKNOWN};
    *profile = (uint32_t)builder->capture->profiles.count;
    return builder_string(builder, str(profiler), &row.profiler) && builder_string(builder, str(timer), &row.timer) &&
           builder_valid_string(builder, thread, &row.thread) &&
           vec_push(&builder->capture->arena, &builder->capture->profiles, row);
}

bool profiles_frame(ProfileBuilder *profiles, Str function, Str file, int64_t line, bool is_definition, uint32_t *row) {
    Frame frame = {.line = file.length && line > 0 && line <= UINT32_MAX ? (uint32_t)line : 0,
                   .flags = is_users_file(file) ? FRAME_USER : 0};
    if (is_definition) frame.first_line = frame.line;
    return builder_valid_string(profiles->builder, function, &frame.function) &&
           builder_valid_string(profiles->builder, file, &frame.file) && builder_frame(profiles->builder, frame, row);
}

bool profiles_json_frame(ProfileBuilder *profiles, Str function, Str file, Str line, bool is_definition,
                         uint32_t *frame) {
    Buffer *text = &profiles->decoded;
    text->count = 0;
    TRY(json_decode(&profiles->arena, text, function));
    size_t split = text->count;
    if (str_starts(file, "\"") && !str_is(file, "\"<built-in>\"")) TRY(json_decode(&profiles->arena, text, file));
    Str both = buffer_str(text);
    return profiles_frame(profiles, (Str){both.data, split}, str_skip(both, split), parse_integer(line), is_definition,
                          frame);
}

static bool cause_of_stack(ProfileBuilder *profiles, uint32_t stack, uint32_t *found) {
    const Capture *capture = profiles->builder->capture;
    TRY(vec_cover(&profiles->arena, &profiles->causes, capture->frames.count));
    *found = CAUSE_HOST;
    for (size_t depth = 1; stack != NO_ROW; stack = stack_caller(capture, stack), depth++) {
        profiles->is_too_deep = depth > DEEPEST_STACK;
        TRY(!profiles->is_too_deep);
        const Frame *frame = stack_frame(capture, stack);
        uint8_t *known = &profiles->causes.items[capture->stacks.items[stack].frame];
        if (!*known)
            *known = (uint8_t)(1 + cause_of_python_frame(capture_text(capture, frame->file),
                                                         capture_text(capture, frame->function)));
        Cause cause = *known - 1U;
        // A closure runs forward and backward passes inside the update; those are not the update's time.
        if (cause < *found && !(*found == CAUSE_COMPUTE && cause == CAUSE_OPTIMIZER)) *found = cause;
    }
    return true;
}

bool profiles_add_stack(ProfileBuilder *profiles, uint32_t profile, uint32_t stack, int64_t time) {
    if (time <= 0 || stack == NO_ROW) return true;
    Capture *capture = profiles->builder->capture;
    uint32_t key[] = {profile, stack}, id;
    TRY(intern(&profiles->arena, &profiles->weighed, KEY_OF(key), &id));
    ProfileStack row = {.profile = profile, .stack = stack};
    if (profiles->first_weight + id == capture->profile_stacks.count)
        TRY(cause_of_stack(profiles, stack, &row.cause) && vec_push(&capture->arena, &capture->profile_stacks, row));
    int64_t *sum = &capture->profile_stacks.items[profiles->first_weight + id].time;
    *sum = min_i64(*sum + time, LONGEST_TIME);
    return true;
}

typedef struct {
    ProfileBuilder *profiles;
    size_t first;
    Interner keys;
    VEC(size_t) counted_for; // by key: one more than the stack that its total last took in
} StackTotals;

static bool count_call(StackTotals *totals, size_t index, uint32_t frame, uint32_t caller, bool is_innermost) {
    Capture *capture = totals->profiles->builder->capture;
    const ProfileStack *weight = &capture->profile_stacks.items[index];
    uint32_t key[] = {weight->profile, frame, caller}, id;
    TRY(intern(&totals->profiles->arena, &totals->keys, KEY_OF(key), &id) &&
        vec_cover(&totals->profiles->arena, &totals->counted_for, id));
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

bool profiles_sum_functions(ProfileBuilder *profiles) {
    const Capture *capture = profiles->builder->capture;
    StackTotals totals = {.profiles = profiles, .first = capture->profile_calls.count};
    for (size_t i = profiles->first_weight; i < capture->profile_stacks.count; i++) {
        uint32_t innermost = capture->profile_stacks.items[i].stack, function, caller;
        TRY(function_of(profiles->builder, innermost, &function));
        for (uint32_t stack = innermost; stack != NO_ROW; stack = stack_caller(capture, stack), function = caller)
            TRY(function_of(profiles->builder, stack_caller(capture, stack), &caller) &&
                count_call(&totals, i, function, NO_ROW, stack == innermost) &&
                (caller == NO_ROW || count_call(&totals, i, function, caller, stack == innermost)));
    }
    return true;
}
