// Publishes the plan in the run folder, and again whenever the configuration file changes.
#pragma once

#include "record/plan/plan.h"

typedef struct Planner Planner;

// `config_path` may be NULL. `warn` may be called from another thread. NULL when there is nothing to ask of the job,
// or memory ran out.
Planner *planner_open(const char *run_folder, const Plan *given, const char *config_path,
                      void (*warn)(const char *message));

// The value of PLAN_VARIABLE for the job. Each of these takes NULL.
const char *planner_name(const Planner *planner);
// The time between system samples that the configuration file asks for, or the default. Call before planner_watch.
int64_t planner_interval_ms(const Planner *planner);
// Starts a thread that watches the configuration file.
void planner_watch(Planner *planner);
void planner_close(Planner *planner);
