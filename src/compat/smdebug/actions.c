// The actions of a rule that is written in Python.
#include "act/alerter.h"
#include "base/clock.h"
#include "base/mirror_paths.h"
#include "library/call.h"

static bool fire(LibraryCall *call, Alerter *alerter, const char *rule) {
    // It is critical only so that it need not last first.
    Finding finding = {.rule = rule,
                       .cause = "numerics",
                       .severity = SEVERITY_CRITICAL,
                       .summary = call_option(call, "summary"),
                       .location.line = UNKNOWN,
                       .rank = UNKNOWN,
                       .speedup = NO_SPEEDUP};
    Report report = {.status = call_option(call, "has_ended") ? STATUS_UNKNOWN : STATUS_RUNNING,
                     .findings = {&finding, 1, 1}};
    return alerter_review(alerter, &report);
}

// Checks and prepares `actions`; or, given a `rule` and its `summary`, takes them.
LIBRARY_CALL(smdebug_actions) {
    Actions actions = {0};
    TRY(parse_actions(call_arena(call), call_option(call, "actions"), &actions, error));
    const char *rule = call_option(call, "rule"), *run_folder = call_option(call, "run_folder");
    Alerter alerter = {
        .job = {run_folder ? run_folder : call_option(call, "path"), run_folder && !is_mirrored(run_folder), wall_ns()},
        .actions = &actions,
        .action_time_ns = DEFAULT_ACTION_TIME};
    if (!rule) alerter_prepare(&alerter);
    bool done = !rule || fire(call, &alerter, rule);
    alerter_free(&alerter);
    return done;
}
