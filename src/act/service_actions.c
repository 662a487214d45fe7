// Actions that call a service.
#include "act/action.h"
#include "base/clock.h"
#include "base/io/subprocess.h"
#include "services/bridge.h"

#define SMTP_VARIABLE "STEPSCOPE_SMTP"

enum { MOST_TRIES = 3 };
#define FIRST_PAUSE (500 * MILLISECOND)

// Takes over the arguments.
static bool call(const char *service, json_t *arguments, const Alert *alert, Error *error) {
    ServiceCall attempt = {.name = service, .arguments = arguments};
    bool done = false;
    for (int tries = 1; !done; tries++) {
        attempt.time_limit_ns = alert->deadline - monotonic_ns();
        done = call_service(&attempt, error);
        json_decref(attempt.result);
        int64_t pause = tries * FIRST_PAUSE;
        if (!attempt.is_transient || tries == MOST_TRIES || monotonic_ns() + 2 * pause > alert->deadline ||
            ending_was_asked())
            break;
        struct timespec length = to_timespec(pause);
        nanosleep(&length, NULL);
    }
    json_decref(arguments);
    return done;
}

// Only this much of a URL is surely no secret. A password may hold any character, so it ends at the last "@".
static Str host_of(const char *url) {
    const char *start = strstr(url, "://") + strlen("://"), *end = start + strcspn(start, "/?#");
    const char *at = str_find_last(str_between(start, end), "@");
    if (!at && strchr(end, '@') && memchr(start, ':', (size_t)(end - start))) return STR("its server");
    return str_between(at ? at + 1 : start, end);
}

static bool check_webhook(Arena *arena, Action *action, Error *error) {
    if (action->target[0] == '$') {
        const char *variable = action->target + 1;
        if (!(action->target = getenv(variable))) return fail(error, "the variable %s is not set", variable);
    }
    if (!str_starts_any(str(action->target), "http:// https://") || host_of(action->target).length == 0 ||
        strpbrk(action->target, " \t\r\n"))
        return fail(error, "it takes a URL that starts with http:// or https://, and has no spaces");
    action->label = text_format(arena, "webhook to %.*s", STR_ARGS(host_of(action->target)));
    return check_service("webhook.post", error);
}

static bool post(const Action *action, const Alert *alert, Error *error) {
    json_t *body = json_loads(alert->document, JSON_ALLOW_NUL, NULL);
    return call("webhook.post", json_pack("{s:s, s:o}", "url", action->target, "body", body), alert, error);
}

const ActionKind webhook_action = {"webhook", "https://example.org/hook", .check = check_webhook, .take = post};

static bool check_address(Arena *arena, Action *action, Error *error) {
    if (!strchr(action->target, '@') || strpbrk(action->target, "\r\n:"))
        return fail(error, "it takes an address, such as you@example.org");
    action->label = text_format(arena, "%s to %s", action->kind->name, action->target);
    return true;
}

static bool check_email(Arena *arena, Action *action, Error *error) {
    TRY(check_address(arena, action, error));
    const char *server = getenv(SMTP_VARIABLE);
    if (!server || !str_starts_any(str(server), "smtp:// smtps://") || host_of(server).length == 0)
        return fail(error, "set " SMTP_VARIABLE " to the mail server, as in smtp://mail.example.org:25, or use "
                           "sns-email to send through SNS");
    return check_service("mail.send", error);
}

static bool send_email(const Action *action, const Alert *alert, Error *error) {
    return call("mail.send",
                json_pack("{s:s, s:s, s:s, s:s}", "server", getenv(SMTP_VARIABLE), "to", action->target, "subject",
                          alert->subject, "text", alert->text),
                alert, error);
}

const ActionKind email_action = {"email", "you@example.org", .check = check_email, .take = send_email};

static bool check_sns_email(Arena *arena, Action *action, Error *error) {
    return check_address(arena, action, error) && check_service("aws.publish", error);
}

static bool check_sms(Arena *arena, Action *action, Error *error) {
    if (action->target[0] != '+' || parse_integer(str(action->target + 1)) <= 0)
        return fail(error, "it takes a number with its country's code, such as +15550100, not '%s'", action->target);
    action->label = text_format(arena, "sms to %s", action->target);
    return check_service("aws.publish", error);
}

static const char *protocol_of(const Action *action) { return action->kind == &sms_action ? "sms" : "email"; }

// SNS delivers no email until its owner has confirmed the subscription, so that is asked for at the start.
static bool subscribe(const Action *action, const Alert *alert, Error *error) {
    return call("aws.subscribe", json_pack("{s:s, s:s}", "protocol", protocol_of(action), "endpoint", action->target),
                alert, error);
}

static bool publish(const Action *action, const Alert *alert, Error *error) {
    return call("aws.publish",
                json_pack("{s:s, s:s, s:s, s:s}", "protocol", protocol_of(action), "endpoint", action->target, "rule",
                          alert->rule, "text", action->kind == &sms_action ? alert->subject : alert->text),
                alert, error);
}

const ActionKind sns_email_action = {"sns-email", "you@example.org", .check = check_sns_email, .prepare = subscribe,
                                     .take = publish};
const ActionKind sms_action = {"sms", "+15550100", .check = check_sms, .take = publish};

#define JOB_VARIABLE "TRAINING_JOB_NAME"

static bool check_stop_training(Arena *arena, Action *action, Error *error) {
    (void)arena;
    if (!action->target[0] && !str(getenv(JOB_VARIABLE)).length)
        return fail(error, "outside a SageMaker job it needs the start of the job's name, as in stoptraining:my-job");
    return check_service("aws.stop_training", error);
}

static bool stop_training(const Action *action, const Alert *alert, Error *error) {
    bool is_prefix = action->target[0];
    return call(
        "aws.stop_training",
        json_pack("{s:s, s:b}", "name", is_prefix ? action->target : getenv(JOB_VARIABLE), "is_prefix", is_prefix),
        alert, error);
}

const ActionKind stop_training_action = {"stoptraining", .needs_running_job = true, .check = check_stop_training,
                                         .take = stop_training};
