// Lays a Python profile's stacks out side by side, as a flame graph does.
#pragma once

#include "model/capture.h"

typedef struct {
    int64_t offset, length; // from the profile's start
    uint32_t stack;
} ProfileBox;

typedef VEC(ProfileBox) ProfileBoxes;

// Callers come before their callees. `rows` are the profile's part of Capture.profile_stacks, in any order.
bool lay_out_flame(Arena *arena, const Capture *capture, const U32Vec *rows, ProfileBoxes *boxes);
