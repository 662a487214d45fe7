// Stands in front of the job's handlers, and drops the second of two copies of a signal: one that came directly, and
// one that came through the recorder.
#include "annotate/agent_api.h"
#include "log/signal_ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static SignalLedger *ledger;
static void (*_Atomic handlers[NSIG])(int);

static bool is_duplicate(int number, const siginfo_t *info) {
    bool is_sent = info->si_code == SI_USER || info->si_code == SI_QUEUE;
    // The terminal's signals go to the whole group, and those that the job sends itself never go to the recorder.
    if (getpid() != ledger->job || !is_sent || info->si_pid == ledger->job) return false;
    FadingCount *unpaired = &ledger->signals[number].unpaired;
    if (info->si_pid == ledger->recorder) return fading_add(unpaired, -1, INT_MIN) > 0;
    if (fading_add(unpaired, 1, INT_MIN) >= 0) return false;
    fading_add(&ledger->signals[number].dropped, 1, 0);
    return true;
}

static void filter(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    void (*handler)(int) = handlers[number];
    // Native code that calls the handler that it has replaced, or puts it back with signal(), passes no `info`.
    struct sigaction action;
    bool has_info =
        sigaction(number, NULL, &action) == 0 && action.sa_flags & SA_SIGINFO && action.sa_sigaction == filter;
    bool is_dropped = has_info && is_duplicate(number, info);
    errno = saved_errno;
    if (is_dropped) return;
    if (handler == SIG_DFL) {
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(number);
    } else {
        handler(number);
    }
}

static SignalLedger *map_ledger(void) {
    const char *path = getenv(LEDGER_VARIABLE);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0) return NULL;
    struct stat status;
    SignalLedger *mapped = fstat(fd, &status) == 0 && status.st_size == sizeof *mapped
                               ? mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                               : MAP_FAILED;
    close(fd);
    return mapped == MAP_FAILED ? NULL : mapped;
}

// Those by which people and schedulers tell a job to stop or to save.
static bool is_request(int number) {
    return number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGUSR1 ||
           number == SIGUSR2;
}

void stepscope_private_filter_signal(int number) {
    struct sigaction action;
    if (!is_request(number) || sigaction(number, NULL, &action) || action.sa_flags & SA_SIGINFO ||
        action.sa_handler == SIG_IGN)
        return;
    if (!ledger) ledger = map_ledger();
    if (!ledger || ledger->job != getpid()) return;
    // Many handlers restore the default, so that a second signal ends the job. The first one's other copy must not.
    if (action.sa_handler == SIG_DFL && fading_add(&ledger->signals[number].unpaired, 0, INT_MIN) == 0) return;
    handlers[number] = action.sa_handler;
    action.sa_sigaction = filter;
    action.sa_flags |= SA_SIGINFO;
    sigaction(number, &action, NULL);
}
