#include "supervisor/policy.h"

#include "base/clock.h"
#include "base/hash.h"
#include "supervisor/rule_file.h"

static bool add_action(Arena *arena, const char *text, Policy *policy, Error *error) {
    size_t first = policy->actions.count;
    return parse_actions(arena, text, &policy->actions, error) && check_new_actions(policy, first, error);
}

// SageMaker's StalledTrainingRule has parameters for what is an action here.
static bool add_stop_on_stall(Arena *arena, Policy *policy, Error *error) {
    const char *prefix = NULL;
    bool stops = false;
    for (size_t i = 0; i < policy->rules.settings.count; i++) {
        const RuleSetting *setting = &policy->rules.settings.items[i];
        Str name = str(setting->parameter < MOST_PARAMETERS ? setting->rule->parameters[setting->parameter].name : "");
        if (str_is(name, "stop_training_on_fire")) stops = setting->value != 0;
        if (str_is(name, "training_job_name_prefix")) prefix = setting->text;
    }
    if (!stops) return true;
    if (!prefix) return add_action(arena, "StalledTrainingRule=stop", policy, error);
    return add_sagemaker_action(arena, STR("StalledTrainingRule"), "stoptraining", NULL, prefix, &policy->actions,
                                error);
}

bool read_policy(Arguments *arguments, bool takes_actions, Policy *policy, Error *error) {
    *policy = (Policy){.action_time_ns = DEFAULT_ACTION_TIME, .rules.is_strict = !takes_actions};
    Arena *arena = &arguments->arena;
    // Files come first, so that options can change what they define.
    for (size_t i = 0; i < arguments->options.count; i++) {
        const OptionValue *option = &arguments->options.items[i];
        if (str_is_any(str(option->name), "rule rule-file action"))
            policy->hash = hash_u64(policy->hash) ^ stored_hash(option->value, strlen(option->value));
        if (!strcmp(option->name, "rule-file") && !read_rule_file(arena, option->value, takes_actions, policy, error))
            return fail_within(error, option->value);
    }
    for (size_t i = 0; i < arguments->options.count; i++) {
        const OptionValue *option = &arguments->options.items[i];
        if (!strcmp(option->name, "rule") && !rulebook_set(arena, &policy->rules, option->value, error))
            return fail_within(error, "--rule");
        if (!strcmp(option->name, "action") && !add_action(arena, option->value, policy, error))
            return fail_within(error, "--action");
    }
    return !takes_actions || add_stop_on_stall(arena, policy, error);
}
