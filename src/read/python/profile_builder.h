// Fills a capture's profile tables, whatever the format.
#pragma once

#include "model/builder.h"

typedef struct {
    Builder *builder;
    Arena arena;      // freed after the file
    Interner weighed; // pairs of a profile and a stack
    size_t first_weight;
    Buffer decoded;
    VEC(uint8_t) causes; // by frame: one more than its cause, once that is known
    bool is_too_deep;    // why reading failed
} ProfileBuilder;

bool profiles_begin(ProfileBuilder *profiles, const char *profiler, const char *timer, Str thread, uint32_t *profile);

// An empty file means a built-in. With `is_definition`, the line is where the function starts.
bool profiles_frame(ProfileBuilder *profiles, Str function, Str file, int64_t line, bool is_definition,
                    uint32_t *frame);
// The same from JSON values.
bool profiles_json_frame(ProfileBuilder *profiles, Str function, Str file, Str line, bool is_definition,
                         uint32_t *frame);

// Adds to the time with exactly this stack.
bool profiles_add_stack(ProfileBuilder *profiles, uint32_t profile, uint32_t stack, int64_t time);

// For a sampling profiler: works out each function's totals and callers from the stacks.
bool profiles_sum_functions(ProfileBuilder *profiles);

// For cProfile, which keeps only each function's callers: estimates the stacks. `first` is the profile's first row in
// Capture.profile_calls.
bool profiles_estimate_stacks(ProfileBuilder *profiles, uint32_t profile, size_t first);

// Nanoseconds within the model's limits; 0 for what is negative or not a number.
int64_t bounded_ns(double ns);
