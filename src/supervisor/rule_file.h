// Reads a rule file. docs/rule-files.md describes it.
#pragma once

#include "supervisor/policy.h"

// Adds to the policy. A failure names the line, but not the file.
bool read_rule_file(Arena *arena, const char *path, bool takes_actions, Policy *policy, Error *error);

// Checks that the rules which the actions from `first` on wait for exist.
bool check_new_actions(const Policy *policy, size_t first, Error *error);
