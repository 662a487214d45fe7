// What --rule, --rule-file and --action ask for, on any command that runs rules.
#pragma once

#include "act/alerter.h"
#include "engine/report/rulebook.h"
#include "options/command.h"

// clang-format off
#define RULE_OPTIONS \
    {"rule", 0, "NAME.PARAM=V", "set a rule's parameter; NAME.enabled=0 switches it off"}, \
    {"rule-file", 0, "FILE", "a YAML or JSON file of rule settings, your own SQL rules, and actions"}
#define ACTION_OPTION \
    {"action", 0, "[WHEN=]ACTION", "on a warning: stop, capture, command:CMD, webhook:URL, email:TO, sms:NUMBER, ..."}
// clang-format on

typedef struct {
    Rulebook rules;
    Actions actions;
    int64_t action_time_ns;
    uint64_t hash; // the same for the same options
} Policy;

// It lives in the arguments' arena. A command that takes no actions passes over those of a rule file.
bool read_policy(Arguments *arguments, bool takes_actions, Policy *policy, Error *error);

static inline Alerter policy_alerter(const Policy *policy, ClaimScope job) {
    return (Alerter){.job = job, .actions = &policy->actions, .action_time_ns = policy->action_time_ns};
}
