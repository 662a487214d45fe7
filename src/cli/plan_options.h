// The options of `record` that make up its plan.
#pragma once

#include "options/command.h"
#include "record/plan/plan.h"

extern const Option plan_options[];

bool read_plan_options(const Arguments *arguments, Plan *plan, Error *error);
