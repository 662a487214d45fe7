// A rule argues from the budget and a few other views to findings. A new rule is one file and one line in registry.c.
#pragma once

#include "model/report.h"

// The views that rules read. The steady ones leave warm-up and profiled steps out.
typedef enum {
    ALL_CAPTURES,
    ALL_BUDGET,
    ALL_PIPELINE,
    ALL_HANGS,
    ALL_KERNEL_METRICS,
    STEADY_BUDGET,
    STEADY_HOTSPOTS,
    STEADY_INPUT,
    STEADY_STRAGGLERS,
    UNPROFILED_BUDGET,
    ALL_STACKS,
    RULE_INPUT_COUNT
} RuleInput;

typedef struct {
    const char *view;
    bool steady, unprofiled;
} RuleInputSource;

extern const RuleInputSource rule_inputs[RULE_INPUT_COUNT];

typedef struct {
    const char *name;
    double value, least, most;
    const char *help;
} Parameter;

enum { MOST_PARAMETERS = 4 };

typedef struct {
    int64_t rank;
    double whole[CAUSE_COUNT], steady[CAUSE_COUNT]; // nanoseconds
    double whole_loop, steady_loop;
} RankBudget;

typedef struct {
    Arena *arena;        // the report's
    const Table *tables; // by RuleInput
    VEC(RankBudget) ranks;
    int64_t steps;
    bool lacks_ranks;
    double parameters[MOST_PARAMETERS];
    Findings *findings;
} Case;

typedef struct {
    const char *name, *help;
    Parameter parameters[MOST_PARAMETERS];
    bool needs_no_budget; // so it is asked even when there are no ranks with one
    bool (*check)(Case *facts);
} Rule;

extern const Rule *const all_rules[];
extern const size_t rule_count;

// A user's value for a parameter.
typedef struct {
    const Rule *rule;
    size_t parameter; // MOST_PARAMETERS for `enabled`, which every rule has
    double value;
} RuleSetting;

typedef VEC(RuleSetting) RuleSettings;

// From "NAME.PARAMETER=VALUE".
bool parse_rule_setting(const char *text, RuleSetting *setting, Error *error);

bool apply_rules(const Table tables[RULE_INPUT_COUNT], const RuleSettings *settings, Report *report);
