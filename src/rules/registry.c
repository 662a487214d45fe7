#include "rules/argument.h"

extern const Rule input_bound_rule, host_bound_rule, straggler_rule, python_profile_rule, hang_rule;
extern const Rule stuck_collective_rule, kernel_limit_rule;

const Rule *const all_rules[] = {&input_bound_rule, &host_bound_rule,       &straggler_rule,   &python_profile_rule,
                                 &hang_rule,        &stuck_collective_rule, &kernel_limit_rule};
const size_t rule_count = COUNT_OF(all_rules);

const RuleInputSource rule_inputs[RULE_INPUT_COUNT] = {
    {"captures", false},       {"budget", false},       {"pipeline", false}, {"hangs", false},
    {"kernel_metrics", false}, {"budget", true},        {"hotspots", true},  {"input", true},
    {"stragglers", true},      {"budget", false, true}, {"stacks", false}};

static bool find_rule(const char *name, const Rule **rule, Error *error) {
    *rule = all_rules[0];
    for (size_t i = 1; i < rule_count; i++)
        if (edit_distance(name, all_rules[i]->name) < edit_distance(name, (*rule)->name)) *rule = all_rules[i];
    return !strcmp(name, (*rule)->name) ||
           fail(error, "there is no rule '%s'; did you mean '%s'?", name, (*rule)->name);
}

static bool parse_setting_with(Arena *arena, const char *text, RuleSetting *setting, Error *error) {
    static const Parameter enabled = {"enabled", 1, 0, 1, ""};
    Str value = str(text), key = str_take(&value, '=');
    const char *rule = text_copy(arena, str_take(&key, '.')), *name = text_copy(arena, key);
    TRY(rule && name);
    if (!name[0] || !value.length)
        return fail(error, "'%s' is not NAME.PARAMETER=VALUE, such as input_bound.warn_share=0.3", text);
    TRY(find_rule(rule, &setting->rule, error));
    const Parameter *nearest = &enabled;
    setting->parameter = MOST_PARAMETERS;
    for (size_t i = 0; i < MOST_PARAMETERS && setting->rule->parameters[i].name; i++) {
        if (edit_distance(name, setting->rule->parameters[i].name) >= edit_distance(name, nearest->name)) continue;
        nearest = &setting->rule->parameters[i];
        setting->parameter = i;
    }
    if (strcmp(name, nearest->name) != 0)
        return fail(error, "%s has no parameter '%s'; did you mean '%s'?", rule, name, nearest->name);
    setting->value = str_is_nocase(value, "true") ? 1 : str_is_nocase(value, "false") ? 0 : parse_real(value);
    if (setting->value >= nearest->least && setting->value <= nearest->most) return true;
    return fail(error, "%s.%s must be from %g to %g, not '%.*s'", rule, name, nearest->least, nearest->most,
                STR_ARGS(value));
}

bool parse_rule_setting(const char *text, RuleSetting *setting, Error *error) {
    Arena arena = {0};
    bool done = parse_setting_with(&arena, text, setting, error);
    arena_free(&arena);
    return done;
}

static int compare_importance(const void *left, const void *right) {
    const Finding *a = left, *b = right;
    if (a->severity != b->severity) return COMPARE(b->severity, a->severity);
    int order = COMPARE(fmax(b->speedup.likely, 1), fmax(a->speedup.likely, 1));
    return order ? order : strcmp(a->rule, b->rule);
}

bool apply_rules(const Table tables[RULE_INPUT_COUNT], const RuleSettings *settings, Report *report) {
    Case facts = {.arena = &report->arena,
                  .tables = tables,
                  .findings = &report->findings,
                  .steps = report->steps,
                  .lacks_ranks = report->lacks_ranks};
    TRY(collect_budgets(&facts));
    for (size_t i = 0; i < rule_count; i++) {
        if (facts.ranks.count == 0 && !all_rules[i]->needs_no_budget) continue;
        double values[MOST_PARAMETERS + 1] = {[MOST_PARAMETERS] = 1};
        for (size_t j = 0; j < MOST_PARAMETERS; j++) values[j] = all_rules[i]->parameters[j].value;
        for (size_t j = 0; j < settings->count; j++)
            if (settings->items[j].rule == all_rules[i])
                values[settings->items[j].parameter] = settings->items[j].value;
        memcpy(facts.parameters, values, sizeof facts.parameters);
        if (values[MOST_PARAMETERS] != 0) TRY(all_rules[i]->check(&facts));
    }
    vec_sort(&report->findings, compare_importance);
    return true;
}
