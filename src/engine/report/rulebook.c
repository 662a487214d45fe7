#include "engine/report/rulebook.h"

#include "base/spelling.h"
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
    Spelling spelling = {name};
    for (size_t i = 0; i < rule_count + rulebook->queries.count; i++) {
        const char *other = i < rule_count ? all_rules[i]->name : rulebook->queries.items[i - rule_count].name;
        if (spelling_matches(&spelling, other)) return true;
    }
    return fail(error, "there is no rule '%s'%s", name, did_you_mean(&spelling).text);
}

double parse_parameter(Str text) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (str_is_nocase(text, words[i])) return (double)(i % 2);
    return parse_real(text);
}

static bool set_of_query(QueryRule *rule, const char *name, Str value, Error *error) {
    double number = parse_parameter(value);
    Spelling spelling = {name};
    if (spelling_matches(&spelling, "enabled")) {
        rule->is_off = number == 0;
        return number == 0 || number == 1 ||
               fail(error, "%s.enabled is 0 or 1, not '%.*s'", rule->name, STR_ARGS(value));
    }
    for (size_t i = 0; i < rule->parameters.count; i++) {
        SqlBinding *parameter = &rule->parameters.items[i];
        if (!spelling_matches(&spelling, parameter->name)) continue;
        bool is_text = parameter->value.type == VALUE_TEXT;
        parameter->value = is_text ? text(value) : real(number);
        return is_text || !isnan(number) ||
               fail(error, "%s.%s is a number, not '%.*s'", rule->name, name, STR_ARGS(value));
    }
    return fail(error, "%s has no parameter '%s'%s", rule->name, name, did_you_mean(&spelling).text);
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
