#include "supervisor/live_rules.h"

#include "base/clock.h"
#include "base/files.h"
#include "engine/live/follow.h"
#include "log/run_manifest.h"
#include "render/words.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NICENESS = 10 };

// It rests so many times as long as it worked. Findings that only get printed are worth less haste.
typedef struct {
    int64_t shortest_rest, rest_factor;
} Backoff;

static const Backoff when_acting = {SECOND, 50}, when_announcing = {5 * SECOND, 500};
#define RENEWAL_PERIOD (30 * SECOND)

// Small enough to go through a pipe in one piece.
typedef struct {
    uint64_t run_id;
    bool has_siblings;
    char folder[PIPE_BUF - sizeof(uint64_t) - 1];
} Orders;

typedef struct {
    const Policy *policy;
    Follower follower;
    Alerts alerts;
    int lifeline;
    const char *post; // of a job's recorders that have the same policy, the one that holds this judges
    bool is_on_duty;
} Duty;

static void announce(void *context, const Finding *finding, const char *line, bool is_news) {
    const Duty *duty = context;
    Error name;
    error_set(&name, "%s.announced", finding->rule);
    if (is_news && claim(&duty->alerts.job, name.message))
        print_message(finding->severity == SEVERITY_CRITICAL ? "critical: " : "finding: ", line);
}

static bool holds_post(Duty *duty) {
    return duty->is_on_duty = !duty->post || claim_for_now(&duty->alerts.job, duty->post, duty->is_on_duty);
}

// False once the job has ended.
static bool rest(Duty *duty, int64_t ns) {
    for (; ns > 0; ns -= RENEWAL_PERIOD) {
        TRY(poll(&(struct pollfd){duty->lifeline, POLLIN}, 1, (int)(min_i64(ns, RENEWAL_PERIOD) / MILLISECOND)) <= 0);
        holds_post(duty);
    }
    return true;
}

// The verdict tells of whatever is wrong with the recording, so a failure here passes in silence.
static void judge(Duty *duty) {
    Report report = {0};
    Error ignored = {0};
    if (follower_refresh(&duty->follower, &ignored) && duty->follower.state == FOLLOW_RUNNING &&
        follower_report(&duty->follower, &WHOLE_RUN, &duty->policy->rules, &report, &ignored))
        alerts_review(&duty->alerts, &report);
    arena_free(&report.arena);
}

// Signals to the process group are the job's business.
static void step_aside(void) {
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t numbers;
    sigemptyset(&numbers);
    for (size_t i = 0; i < COUNT_OF(ending); i++) {
        signal(ending[i], SIG_IGN);
        sigaddset(&numbers, ending[i]);
    }
    sigprocmask(SIG_UNBLOCK, &numbers, NULL);
    prctl(PR_SET_NAME, "stepscope-rules");
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    // If memory runs out, the kernel is to take this before the job.
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0 && dprintf(fd, "1000")) close(fd);
}

_Noreturn void live_rules_run(const Policy *policy, int lifeline) {
    step_aside();
    Orders orders;
    if (read(lifeline, &orders, sizeof orders) != sizeof orders) _exit(0);
    Duty duty = {.policy = policy,
                 .lifeline = lifeline,
                 .follower = {.path = orders.folder, .options.threads = 1, .skips_ending = true},
                 .alerts = policy_alerts(policy, (Claimed){orders.folder, .is_run_folder = true})};
    duty.alerts.announce = announce;
    duty.alerts.context = &duty;
    if (orders.has_siblings) duty.post = text_format(&duty.alerts.arena, ".judge-%08" PRIx64, policy->hash >> 32);
    if (policy->actions.count && holds_post(&duty)) alerts_prepare(&duty.alerts);
    const Backoff *backoff = policy->actions.count ? &when_acting : &when_announcing;
    for (int64_t cost = 0; rest(&duty, max_i64(backoff->shortest_rest, backoff->rest_factor * cost));) {
        if (run_was_replaced(orders.folder, orders.run_id)) _exit(0);
        int64_t before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
        if (duty.is_on_duty) judge(&duty);
        cost = clock_ns(CLOCK_PROCESS_CPUTIME_ID) - before;
    }
    if (duty.post && duty.is_on_duty) give_up_claim(&duty.alerts.job, duty.post);
    _exit(0);
}

LiveRules live_rules_start(const Policy *policy) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC)) return (LiveRules){0};
    pid_t pid = fork();
    close(ends[pid == 0]);
    if (pid == 0) live_rules_run(policy, ends[0]);
    if (pid > 0) return (LiveRules){pid, ends[1]};
    close(ends[1]);
    return (LiveRules){0};
}

void live_rules_assign(const LiveRules *live_rules, const RunFolder *folder) {
    Orders orders = {.run_id = folder->id, .has_siblings = folder->identity.job != 0};
    snprintf(orders.folder, sizeof orders.folder, "%s", folder->absolute);
    if (live_rules->pid) write_all(live_rules->lifeline, &orders, sizeof orders);
}

void live_rules_finish(LiveRules *live_rules, const Policy *policy) {
    if (!live_rules->pid) return;
    close(live_rules->lifeline);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGTERM);
    int64_t deadline = monotonic_ns() + 200 * MILLISECOND + 2 * (int64_t)policy->actions.count * policy->action_time_ns;
    while (waitpid(live_rules->pid, NULL, WNOHANG) == 0) {
        struct timespec patience = to_timespec(max_i64(deadline - monotonic_ns(), 0));
        if (sigtimedwait(&awaited, NULL, &patience) == SIGCHLD) continue;
        // It is not waited for, as it may be stuck on the disk.
        kill(live_rules->pid, SIGKILL);
        break;
    }
}
