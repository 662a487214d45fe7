// The rules as one user wants them: settings for the built-in ones, and rules of their own, written in SQL.
#pragma once

#include "engine/query/sql.h"
#include "engine/report/report.h"

// Each row of its query is a finding. docs/rule-files.md gives the meanings.
typedef struct {
    const char *name, *sql;
    const char *summary, *fix, *cause; // may be NULL
    Severity severity;
    VEC(SqlBinding) parameters;
    int64_t time_limit_ns;
    bool is_off;
} QueryRule;

typedef struct {
    RuleSettings settings;
    VEC(QueryRule) queries;
    bool is_strict; // a query that fails is an error, and not a warning
} Rulebook;

// As make_report.
bool judge_run(Run *run, const Question *question, const Rulebook *rulebook, Report *report, Error *error);

// Takes "NAME.PARAMETER=VALUE", for a rule of either kind.
bool rulebook_set(Arena *arena, Rulebook *rulebook, const char *text, Error *error);

// Fails with the nearest name, if no rule of either kind has this one.
bool rulebook_check_name(const Rulebook *rulebook, const char *name, Error *error);

// Also takes YAML's words for true and false, which are 1 and 0. NAN for anything else.
double parse_parameter(Str text);
