#include "engine/report/rulebook.h"

#include "engine/report/query_rule.h"

bool judge_run(Run *run, const Question *question, const Rulebook *rulebook, Report *report, Error *error) {
    TRY(make_report(run, question, &rulebook->settings, report, error));
    for (size_t i = 0; i < rulebook->queries.count; i++) {
        const QueryRule *rule = &rulebook->queries.items[i];
        Error cause = {0};
        if (rule->is_off || apply_query_rule(run, question, rule, report, &cause)) continue;
        const char *failure = text_format(&report->arena, "the rule %s failed: %s", rule->name, error_text(&cause));
        TRY(failure && (!rulebook->is_strict || fail(error, "%s", failure)) &&
            vec_push(&report->arena, &report->warnings, failure));
    }
    order_findings(report);
    return true;
}

bool rulebook_check_name(const Rulebook *rulebook, const char *name, Error *error) {
    const char *nearest = all_rules[0]->name;
    for (size_t i = 0; i < rule_count + rulebook->queries.count; i++) {
        const char *other = i < rule_count ? all_rules[i]->name : rulebook->queries.items[i - rule_count].name;
        if (!strcmp(name, other)) return true;
        if (edit_distance(name, other) < edit_distance(name, nearest)) nearest = other;
    }
    return fail(error, "there is no rule '%s'; did you mean '%s'?", name, nearest);
}

double parse_parameter(Str text) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (str_is_nocase(text, words[i])) return (double)(i % 2);
    return parse_real(text);
}

static bool set_of_query(QueryRule *rule, const char *name, Str value, Error *error) {
    double number = parse_parameter(value);
    if (!strcmp(name, "enabled")) {
        rule->is_off = number == 0;
        return number == 0 || number == 1 ||
               fail(error, "%s.enabled is 0 or 1, not '%.*s'", rule->name, STR_ARGS(value));
    }
    const char *nearest = "enabled";
    for (size_t i = 0; i < rule->parameters.count; i++) {
        SqlBinding *parameter = &rule->parameters.items[i];
        if (edit_distance(name, parameter->name) < edit_distance(name, nearest)) nearest = parameter->name;
        if (strcmp(name, parameter->name) != 0) continue;
        bool is_text = parameter->value.type == VALUE_TEXT;
        parameter->value = is_text ? text(value) : real(number);
        return is_text || !isnan(number) ||
               fail(error, "%s.%s is a number, not '%.*s'", rule->name, name, STR_ARGS(value));
    }
    return fail(error, "%s has no parameter '%s'; did you mean '%s'?", rule->name, name, nearest);
}

bool rulebook_set(Arena *arena, Rulebook *rulebook, const char *text, Error *error) {
    Str value = str(text), key = str_take(&value, '=');
    const char *name = text_copy(arena, str_take(&key, '.')), *parameter = text_copy(arena, key);
    TRY(name && parameter);
    if (key.length && value.length) {
        TRY(rulebook_check_name(rulebook, name, error));
        for (size_t i = 0; i < rulebook->queries.count; i++)
            if (!strcmp(name, rulebook->queries.items[i].name))
                return set_of_query(&rulebook->queries.items[i], parameter, value, error);
    }
    if (str_is(key, "enabled") && !isnan(parse_parameter(value)))
        TRY(text = text_format(arena, "%s.enabled=%g", name, parse_parameter(value)));
    RuleSetting setting;
    return parse_rule_setting(text, &setting, error) && vec_push(arena, &rulebook->settings, setting);
}
