#pragma once

#include "analyze/core/view.h"
#include "analyze/steps/loop.h"

typedef VEC(const Step *) StepList;

// The selected training steps that say how the job usually runs: none that warmed up or was profiled.
bool scope_usual_steps(Scope *scope, StepList *steps);
