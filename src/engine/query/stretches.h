// What hosts, which have no steps, need to know of the ranks' time. Both are maps like any view's, but only the engine
// sees their tables.
#pragma once

#include "analyze/core/view.h"
#include "engine/run/run.h"

extern const View selected_steps_view, job_phases_view;

// From the start of the selected steps to their end, on any selected rank.
bool time_of_steps(Run *run, const Question *question, Interval *time, Error *error);

// Sets the question's phases, in the arena.
bool add_phases(Arena *arena, Run *run, Question *question, Error *error);
