// What to do when a rule fires. docs/watching.md gives the forms. A new kind is an ActionKind and a line in action.c.
#pragma once

#include "model/results/report.h"

typedef struct Action Action;

// One finding of one job, in the forms that actions need.
typedef struct {
    Arena *arena;
    const char *run_path;
    bool is_run_folder;
    const char *rule, *subject, *text; // a line, and a few lines
    const char *document;              // a line of JSON
    int64_t deadline;                  // for the action, on the monotonic clock
} Alert;

typedef struct {
    const char *name;
    const char *example; // of a target, if one is required
    bool needs_running_job;
    // Checks the target, and may replace it or set the label. It asks nothing of any service. May be NULL.
    bool (*check)(Arena *arena, Action *action, Error *error);
    // What has to be done ahead of any finding. May be NULL.
    bool (*prepare)(const Action *action, const Alert *alert, Error *error);
    bool (*take)(const Action *action, const Alert *alert, Error *error);
} ActionKind;

struct Action {
    const ActionKind *kind;
    const char *target; // may hold a secret; "" for none
    const char *label;  // for messages, and free of secrets
    TextVec rules;      // none means any
    Severity least;
};

typedef VEC(Action) Actions;

extern const ActionKind stop_action, capture_action, command_action;
extern const ActionKind webhook_action, email_action, sns_email_action, sms_action, stop_training_action;

// Adds "[WHEN=]KIND[:TARGET]", or the actions of SageMaker's JSON. The caller checks the rules' names.
bool parse_actions(Arena *arena, const char *text, Actions *actions, Error *error);

// Adds one of SageMaker's, from the values of its keys, which may be NULL. `when` is as above, without the "=".
bool add_sagemaker_action(Arena *arena, Str when, const char *name, const char *endpoint, const char *job_prefix,
                          Actions *actions, Error *error);

bool action_applies(const Action *action, const Finding *finding);
