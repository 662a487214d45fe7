#include "base/spelling.h"
#include "rules/core/patterns.h"
#include "rules/core/rule.h"

bool find_rule(const char *name, const Rule **rule, Error *error) {
    Spelling spelling = {name};
    for (size_t i = 0; i < rule_count; i++)
        if (spelling_matches(&spelling, all_rules[i]->name)) return *rule = all_rules[i], true;
    return fail(error, "there is no rule '%s'%s", name, did_you_mean(&spelling).text);
}

static bool parse_value(const char *rule, const Parameter *parameter, Str text, double *value, Error *error) {
    Str choices = str(parameter->choices);
    for (*value = 0; choices.length; ++*value) {
        Str choice = str_take_word(&choices);
        if (choice.length == text.length && !strncasecmp(choice.data, text.data, text.length)) return true;
    }
    if (parameter->choices)
        return fail(error, "%s.%s must be one of %s, not '%.*s'", rule, parameter->name, parameter->choices,
                    STR_ARGS(text));
    if (isnan(parameter->value) && str_is_nocase(text, "None")) return *value = NAN, true;
    *value = str_is_nocase(text, "true") ? 1 : str_is_nocase(text, "false") ? 0 : parse_real(text);
    return (*value >= parameter->least && *value <= parameter->most) ||
           fail(error, "%s.%s must be from %g to %g, not '%.*s'", rule, parameter->name, parameter->least,
                parameter->most, STR_ARGS(text));
}

// `text` runs to the end of its string.
static bool parse_text(const char *rule, const Parameter *parameter, Str text, RuleSetting *setting, Error *error) {
    setting->value = parameter->value;
    setting->text = parameter->kind != PARAMETER_NUMBERS && str_is(text, "None") ? NULL : text.data;
    while (parameter->kind == PARAMETER_NUMBERS && text.length)
        TRY(parse_value(rule, parameter, str_trim(str_take(&text, ',')), &setting->value, error));
    if (parameter->kind != PARAMETER_PATTERNS) return true;
    Patterns patterns;
    Error cause = {0};
    bool done = patterns_compile(&patterns, setting->text, &cause);
    patterns_free(&patterns);
    return done || fail(error, "%s.%s: %s", rule, parameter->name, error_text(&cause));
}

static bool parse_setting_with(Arena *arena, const char *text, RuleSetting *setting, Error *error) {
    static const Parameter enabled = {"enabled", 1, 0, 1, ""};
    Str value = str(text), key = str_take(&value, '=');
    const char *rule = text_copy(arena, str_take(&key, '.')), *name = text_copy(arena, key);
    TRY(rule && name);
    if (!name[0] || !value.length)
        return fail(error, "'%s' is not NAME.PARAMETER=VALUE, such as input_bound.warn_share=0.3", text);
    TRY(find_rule(rule, &setting->rule, error));
    Spelling spelling = {name};
    const Parameter *parameter = spelling_matches(&spelling, enabled.name) ? &enabled : NULL;
    setting->parameter = MOST_PARAMETERS;
    for (size_t i = 0; !parameter && i < MOST_PARAMETERS && setting->rule->parameters[i].name; i++) {
        if (!spelling_matches(&spelling, setting->rule->parameters[i].name)) continue;
        parameter = &setting->rule->parameters[i];
        setting->parameter = i;
    }
    if (!parameter) return fail(error, "%s has no parameter '%s'%s", rule, name, did_you_mean(&spelling).text);
    setting->text = NULL;
    if (parameter->kind != PARAMETER_NUMBER) return parse_text(rule, parameter, value, setting, error);
    return parse_value(rule, parameter, value, &setting->value, error);
}

bool parse_rule_setting(const char *text, RuleSetting *setting, Error *error) {
    Arena arena = {0};
    bool done = parse_setting_with(&arena, text, setting, error);
    arena_free(&arena);
    return done;
}
