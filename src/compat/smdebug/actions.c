// The actions of a rule that is written in Python.
#include "act/alerts.h"
#include "base/clock.h"
#include "base/mirror_paths.h"
#include "library/call.h"

static bool fire(Call *call, Alerts *alerts, const char *rule) {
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
    return alerts_review(alerts, &report);
}

// Checks and prepares `actions`; or, given a `rule` and its `summary`, takes them.
LIBRARY_CALL(smdebug_actions) {
    Actions actions = {0};
    TRY(parse_actions(call_arena(call), call_option(call, "actions"), &actions, error));
    const char *rule = call_option(call, "rule"), *run_folder = call_option(call, "run_folder");
    Alerts alerts = {
        .job = {run_folder ? run_folder : call_option(call, "path"), run_folder && !is_mirrored(run_folder), wall_ns()},
        .actions = &actions,
        .action_time_ns = DEFAULT_ACTION_TIME};
    if (!rule) alerts_prepare(&alerts);
    bool done = !rule || fire(call, &alerts, rule);
    alerts_free(&alerts);
    return done;
}
