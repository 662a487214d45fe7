// What the views of Python profiles share.
#pragma once

#include "analyze/core/view.h"

// The loop's number for the step that a profile covers, which is not always the source's. May be UNKNOWN.
bool step_of_profile(Scope *scope, const Profile *profile, int64_t *step);

// By profile: whether the question selects it. A profile has no timeline, so it counts whole, where its middle is.
const bool *selected_profiles(Scope *scope);

// Of a capture that is only a profile, the thread that the budget is about. NO_ROW for any other capture.
uint32_t leading_profile(const Capture *capture);

// Whether the time went to importing a library, and not to the user's code that an import runs.
bool is_import(const Capture *capture, const ProfileStack *weight);

// A profile that is alone has no timeline, but imports come once. Where it shows a model's work too, they are its
// start-up, and this is their part of the capture's length. Otherwise 0.
int64_t profile_startup(const Capture *capture);
