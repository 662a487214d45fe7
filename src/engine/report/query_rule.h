// Runs a rule that is written in SQL.
#pragma once

#include "engine/report/rulebook.h"

// Finds what is wrong with the query, and with the columns that the summary and the fix name. It needs no run.
bool check_query_rule(const QueryRule *rule, Error *error);

bool apply_query_rule(Run *run, const Question *question, const QueryRule *rule, Report *report, Error *error);

bool parse_severity(Str name, Severity *severity, Error *error);
