#pragma once

#include "engine/query/query.h"
#include "rules/core/rule.h"

// The caller frees report->arena, even after a failure.
bool make_report(Run *run, const Question *question, const RuleSettings *settings, Report *report, Error *error);
