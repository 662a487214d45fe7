#include "cli/policy.h"

#include "base/clock.h"
#include "base/hash.h"
#include "cli/rule_file.h"

static bool add_action(Arena *arena, const char *text, Policy *policy, Error *error) {
    size_t first = policy->actions.count;
    return parse_actions(arena, text, &policy->actions, error) && check_new_actions(policy, first, error);
}

bool read_policy(Arguments *arguments, bool takes_actions, Policy *policy, Error *error) {
    *policy = (Policy){.action_time_ns = DEFAULT_ACTION_TIME, .rules.is_strict = !takes_actions};
    Arena *arena = &arguments->arena;
    // Files come first, so that options can change what they define.
    for (size_t i = 0; i < arguments->options.count; i++) {
        const Given *option = &arguments->options.items[i];
        if (str_is_any(str(option->name), "rule rule-file action"))
            policy->hash = hash_u64(policy->hash) ^ hash_bytes(option->value, strlen(option->value));
        if (!strcmp(option->name, "rule-file") && !read_rule_file(arena, option->value, takes_actions, policy, error))
            return fail_within(error, option->value);
    }
    for (size_t i = 0; i < arguments->options.count; i++) {
        const Given *option = &arguments->options.items[i];
        if (!strcmp(option->name, "rule") && !rulebook_set(arena, &policy->rules, option->value, error))
            return fail_within(error, "--rule");
        if (!strcmp(option->name, "action") && !add_action(arena, option->value, policy, error))
            return fail_within(error, "--action");
    }
    return true;
}
