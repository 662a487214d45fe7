// Runs the rules while `record` runs a job. It is a process of its own, so that no fault or wait in a rule or an action
// can reach the recorder, on which the job's exit status and signals depend.
#pragma once

#include "record/recording.h"
#include "supervisor/policy.h"

typedef struct {
    pid_t pid;    // 0 when there is none
    int lifeline; // it ends when this is closed
} LiveRules;

// Call while the process has one thread, and before its environment is changed for the job.
LiveRules live_rules_start(const Policy *policy);
// The same in a process that was started for it. It ends when anything more comes over the lifeline, too.
_Noreturn void live_rules_run(const Policy *policy, int lifeline);
// It waits until it is given the folder.
void live_rules_assign(const LiveRules *live_rules, const RunFolder *folder);

// Lets an action that is under way finish, unless a signal asks to hurry.
void live_rules_finish(LiveRules *live_rules, const Policy *policy);
