#include "rules/all.h"
#include "rules/argument.h"

#define LIST_RULE(name) &name##_rule,
const Rule *const all_rules[] = {EACH_RULE(LIST_RULE)};
const size_t rule_count = COUNT_OF(all_rules);

static int compare_importance(const void *left, const void *right) {
    const Finding *a = left, *b = right;
    if (a->severity != b->severity) return COMPARE(b->severity, a->severity);
    int order = COMPARE(fmax(b->speedup.likely, 1), fmax(a->speedup.likely, 1));
    if (!order) order = COMPARE(a->is_symptom, b->is_symptom);
    if (!order) order = strcmp(a->rule, b->rule);
    return order ? order : strcmp(a->summary, b->summary);
}

void order_findings(Report *report) { vec_sort(&report->findings, compare_importance); }

bool apply_rules(ViewSource *views, const RuleSettings *settings, Report *report) {
    Case facts = {.arena = &report->arena, .report = report, .views = views};
    TRY(collect_budgets(&facts));
    for (size_t i = 0; i < rule_count; i++) {
        const Rule *rule = facts.rule = all_rules[i];
        double values[MOST_PARAMETERS + 1] = {[MOST_PARAMETERS] = 1};
        for (size_t j = 0; j < MOST_PARAMETERS; j++) values[j] = rule->parameters[j].value;
        for (size_t j = 0; j < settings->count; j++)
            if (settings->items[j].rule == rule) values[settings->items[j].parameter] = settings->items[j].value;
        memcpy(facts.parameters, values, sizeof facts.parameters);
        if (values[MOST_PARAMETERS] != 0 && (facts.ranks.count || rule->needs_no_ranks)) TRY(rule->check(&facts));
    }
    order_findings(report);
    report->combined = combine_predictions(&facts);
    return true;
}
