#include "act/action.h"

#include "base/json/objects.h"
#include "base/spelling.h"

#include <jansson.h>

static const ActionKind *const kinds[] = {&stop_action,  &capture_action,   &command_action, &webhook_action,
                                          &email_action, &sns_email_action, &sms_action,     &stop_training_action};

static bool find_kind(const char *name, const ActionKind **kind, Error *error) {
    Spelling spelling = {name};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (spelling_matches(&spelling, kinds[i]->name)) return *kind = kinds[i], true;
    if (str_is_any(str(name), "http https")) spelling.nearest = webhook_action.name;
    return fail(error, "there is no action '%s'%s", name, did_you_mean(&spelling).text);
}

static bool read_condition(Arena *arena, Str when, Action *action) {
    while (when.length) {
        Str name = str_trim(str_take(&when, ','));
        Severity severity = SEVERITY_INFO;
        while (severity <= SEVERITY_CRITICAL && !str_is(name, severity_name(severity))) severity++;
        const char *rule = text_copy(arena, name);
        if (severity <= SEVERITY_CRITICAL)
            action->least = severity;
        else
            TRY(rule && vec_push(arena, &action->rules, rule));
    }
    return true;
}

static bool add_action(Arena *arena, Str when, Str name, Str target, Actions *actions, Error *error) {
    Action action = {.least = SEVERITY_WARNING, .target = text_copy(arena, str_trim(target))};
    const char *kind = text_copy(arena, str_trim(name));
    TRY(kind && action.target && find_kind(kind, &action.kind, error) && read_condition(arena, when, &action));
    action.label = kind;
    if (action.kind->example && !action.target[0])
        return fail(error, "%s needs a target, as in %s:%s", kind, kind, action.kind->example);
    if (action.kind->check && !action.kind->check(arena, &action, error)) return fail_within(error, kind);
    return action.label && vec_push(arena, actions, action);
}

bool add_sagemaker_action(Arena *arena, Str when, const char *name, const char *endpoint, const char *job_prefix,
                          Actions *actions, Error *error) {
    bool stops = str_is_nocase(str(name), "stoptraining"), is_sms = str_is_nocase(str(name), "sms");
    if (!stops && !is_sms && !str_is_nocase(str(name), "email"))
        return fail(error, "the \"name\" of a SageMaker action is stoptraining, email or sms, not '%s'",
                    name ? name : "");
    if (!stops && !endpoint) return fail(error, "SageMaker's %s action needs an \"endpoint\"", name);
    const ActionKind *kind = stops ? &stop_training_action : is_sms ? &sms_action : &sns_email_action;
    return add_action(arena, when, str(kind->name), str(stops ? job_prefix : endpoint), actions, error);
}

static bool parse_sagemaker_json(Arena *arena, Str when, const char *text, Actions *actions, Error *error) {
    json_error_t fault;
    json_t *root = json_loads(text, 0, &fault);
    if (!root) return fail(error, "SageMaker's JSON is wrong at character %d: %s", fault.position, fault.text);
    bool done = true;
    for (size_t i = 0; i < (json_is_array(root) ? json_array_size(root) : 1) && done; i++) {
        const json_t *entry = json_is_array(root) ? json_array_get(root, i) : root;
        done = add_sagemaker_action(arena, when, text_member(entry, "name"), text_member(entry, "endpoint"),
                                    text_member(entry, "training_job_prefix"), actions, error);
    }
    json_decref(root);
    return done;
}

bool parse_actions(Arena *arena, const char *text, Actions *actions, Error *error) {
    Str when = {text, strcspn(text, "=:{[")};
    if (text[when.length] == '=')
        text += when.length + 1;
    else
        when.length = 0;
    Str rest = str_trim(str(text));
    if (str_starts_any(rest, "{ [")) return parse_sagemaker_json(arena, when, text, actions, error);
    Str name = str_take(&rest, ':');
    return add_action(arena, when, name, rest, actions, error);
}

bool action_applies(const Action *action, const Finding *finding) {
    bool is_named = action->rules.count == 0;
    for (size_t i = 0; i < action->rules.count; i++) is_named |= !strcmp(action->rules.items[i], finding->rule);
    return is_named && finding->severity >= action->least;
}
