// Actions that need no service: on the job, through its run folder, and the user's own command.
#include "act/action.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/io/subprocess.h"
#include "base/mirror_paths.h"
#include "log/stop_request.h"

#include <errno.h>

static bool check_run_folder(const Alert *alert, Error *error) {
    if (is_mirrored(alert->run_path)) return fail(error, "a job cannot be reached through S3; watch its local folder");
    return alert->is_run_folder || fail(error, "%s was not recorded by `stepscope record`", alert->run_path);
}

static bool check_stop(Arena *arena, Action *action, Error *error) {
    (void)arena;
    return stop_signal_named(str(action->target)) ||
           fail(error, "the signal is one of TERM, INT, HUP, USR1 and USR2, not '%s'", action->target);
}

static bool stop(const Action *action, const Alert *alert, Error *error) {
    return check_run_folder(alert, error) && (request_stop(alert->run_path, str(action->target)) ||
                                              fail(error, "cannot write to %s: %s", alert->run_path, strerror(errno)));
}

const ActionKind stop_action = {"stop", .needs_running_job = true, .check = check_stop, .take = stop};

static bool check_capture(Arena *arena, Action *action, Error *error) {
    (void)arena;
    if (!action->target[0]) action->target = "3";
    int64_t steps = parse_integer(str(action->target));
    return (steps >= 1 && steps <= 100000) || fail(error, "it takes a number of steps, not '%s'", action->target);
}

// The request stands after the command's short wait, so the window is taken however slow the steps are.
static bool capture(const Action *action, const Alert *alert, Error *error) {
    // Under stepscope.record(), this process is Python.
    const char *executable = getenv("STEPSCOPE_PRIVATE_EXECUTABLE");
    Subprocess asking = {.words = (const char *[]){executable ? executable : "/proc/self/exe", "capture", "--count",
                                                   action->target, "--timeout", "5", "--", alert->run_path, NULL},
                         .time_limit_ns = alert->deadline - monotonic_ns()};
    return check_run_folder(alert, error) && run_subprocess(&asking, error);
}

const ActionKind capture_action = {"capture", .needs_running_job = true, .check = check_capture, .take = capture};

// It is never tried again, since it may have done half of its work.
static bool run_command(const Action *action, const Alert *alert, Error *error) {
    Subprocess shell = {.words = (const char *[]){"/bin/sh", "-c", action->target, NULL},
                        .input = str(alert->document),
                        .time_limit_ns = alert->deadline - monotonic_ns(),
                        .has_own_group = true};
    return run_subprocess(&shell, error);
}

const ActionKind command_action = {"command", "./notify.sh", .take = run_command};
