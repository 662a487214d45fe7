#include "record/launcher.h"

#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// How long a sender may take between signalling the recorder and the rest of the job, if the job has no agent.
#define FORWARDING_DELAY (200 * MILLISECOND)

// All but those that stop the process or report its own faults.
static sigset_t held_signals(void) {
    static const int own[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < COUNT_OF(own); i++) sigdelset(&signals, own[i]);
    return signals;
}

static void note_sightings(int signals, FadingCount *sightings, SignalLedger *ledger) {
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        fading_add(&sightings[info.ssi_signo], 1, 0);
        // The sender may be on its way from the recorder to the job.
        if (ledger) fading_add(&ledger->signals[info.ssi_signo].unpaired, 0, INT_MIN);
    }
}

// A signal sent to the process group, or by a scheduler to every process, has already reached the job, and a second
// one can abort its graceful stop. Nothing tells the recorder how a signal was addressed, so a witness stands beside
// it in the group: what the witness got too needs no forwarding.
static _Noreturn void be_witness(int socket, SignalLedger *ledger, char **own_arguments, char *const *command) {
    // It keeps only the job's words, so that a pkill finds it when it finds the job and not when it finds the recorder.
    prctl(PR_SET_NAME, "signal-witness");
    for (char **argument = own_arguments; *argument != command[0]; argument++) memset(*argument, 0, strlen(*argument));
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != socket) close(fd);
    sigset_t held = held_signals();
    struct pollfd sources[] = {{signalfd(-1, &held, SFD_NONBLOCK), POLLIN}, {socket, POLLIN}};
    FadingCount sightings[NSIG] = {0};
    for (unsigned char byte; poll(sources, COUNT_OF(sources), -1) > 0;) {
        note_sightings(sources[0].fd, sightings, ledger);
        if (!sources[1].revents) continue;
        if (read(socket, &byte, 1) != 1 || byte >= NSIG) break;
        byte = fading_take(&sightings[byte]);
        if (write(socket, &byte, 1) != 1) break;
    }
    _exit(0);
}

static bool reached_the_witness(const Launcher *launcher, int signal_number) {
    unsigned char byte = (unsigned char)signal_number;
    struct pollfd answer = {.fd = launcher->witness_socket, .events = POLLIN};
    return launcher->witness > 0 && send(answer.fd, &byte, 1, MSG_NOSIGNAL) == 1 && poll(&answer, 1, 1000) == 1 &&
           read(answer.fd, &byte, 1) == 1 && byte;
}

// Each signal seen by the witness or by the job's agent accounts for one of the recorder's signals.
static bool reached_the_job(const Launcher *launcher, const HeldSignal *held) {
    SignalLedger *ledger = launcher->ledger;
    bool is_witnessed = reached_the_witness(launcher, held->number);
    if (ledger && fading_take(&ledger->signals[held->number].unpaired)) return true;
    if (!is_witnessed || (ledger && fading_take(&ledger->signals[held->number].dropped))) return false;
    return getpgid(launcher->job) == getpgrp() || held->sender == launcher->job;
}

// The descriptor stays open, since the job finds the ledger through it.
static SignalLedger *open_ledger(void) {
    int fd = memfd_create("stepscope-signals", MFD_CLOEXEC);
    SignalLedger *ledger = fd >= 0 && ftruncate(fd, sizeof *ledger) == 0
                               ? mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                               : MAP_FAILED;
    if (ledger == MAP_FAILED) return NULL;
    char path[64];
    ledger->recorder = getpid();
    snprintf(path, sizeof path, "/proc/%d/fd/%d", ledger->recorder, fd);
    setenv(LEDGER_VARIABLE, path, 1);
    return ledger;
}

void launcher_prepare(Launcher *launcher, char **own_arguments, char *const *command) {
    *launcher = (Launcher){.witness_socket = -1};
    sigset_t held = held_signals();
    sigprocmask(SIG_BLOCK, &held, &launcher->original_mask);
    // If SIGCHLD were ignored, the job's exit status would be lost.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &launcher->original_child_action);
    launcher->ledger = open_ledger();
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets)) return;
    launcher->witness = fork();
    close(sockets[launcher->witness == 0 ? 0 : 1]);
    if (launcher->witness == 0) be_witness(sockets[1], launcher->ledger, own_arguments, command);
    launcher->witness_socket = sockets[0];
}

bool command_exists(const char *program) {
    if (strchr(program, '/')) return access(program, X_OK) == 0;
    const char *path = getenv("PATH");
    for (Str rest = str(path ? path : "/bin:/usr/bin"); rest.length;) {
        char candidate[PATH_MAX];
        Str folder = str_take(&rest, ':');
        snprintf(candidate, sizeof candidate, "%.*s%s%s", STR_ARGS(folder), folder.length ? "/" : "", program);
        if (access(candidate, X_OK) == 0) return true;
    }
    return str_ends(str(path), ":") && access(program, X_OK) == 0;
}

// Our own failed writes raise SIGPIPE and SIGXFSZ.
static bool is_for_the_job(const siginfo_t *info) {
    return info->si_signo != SIGCHLD && (info->si_code != SI_USER || info->si_pid != getpid());
}

static void hold(Launcher *launcher, const siginfo_t *info, bool is_forwarded) {
    launcher->held[launcher->held_count++] =
        (HeldSignal){info->si_signo, info->si_pid, monotonic_ns() + FORWARDING_DELAY, is_forwarded};
}

static void release_first(Launcher *launcher) {
    HeldSignal first = launcher->held[0];
    memmove(launcher->held, launcher->held + 1, --launcher->held_count * sizeof first);
    if (!reached_the_job(launcher, &first) && !first.is_forwarded) kill(launcher->job, first.number);
}

// A signal that came before the job existed did not reach it, even if it was sent to the group. The job still holds
// its signals, so one that did reach it counts once.
static void pass_on_early_signals(Launcher *launcher) {
    sigset_t held = held_signals();
    for (siginfo_t info; sigtimedwait(&held, &info, &(struct timespec){0}) > 0;) {
        if (!is_for_the_job(&info)) continue;
        kill(launcher->job, info.si_signo);
        if (launcher->held_count < MOST_HELD_SIGNALS) hold(launcher, &info, true); // so that the witness forgets it
    }
}

// It waits until the recorder has shut its side of the socket, and answers there if it cannot start.
static _Noreturn void become_job(const Launcher *launcher, int socket, char *const *command) {
    for (char nothing; read(socket, &nothing, 1) < 0 && errno == EINTR;) {
    }
    sigaction(SIGCHLD, &launcher->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &launcher->original_mask, NULL);
    execvp(command[0], command);
    int failure = errno;
    _exit(write(socket, &failure, sizeof failure) < 0 ? 126 : 127);
}

bool launcher_start(Launcher *launcher, char *const *command) {
    int sockets[2], failure = 0;
    TRY(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0);
    launcher->job = fork();
    if (launcher->job < 0) failure = errno;
    close(sockets[launcher->job == 0 ? 0 : 1]);
    if (launcher->job == 0) become_job(launcher, sockets[1], command);
    if (launcher->job > 0) {
        if (launcher->ledger) launcher->ledger->job = launcher->job;
        pass_on_early_signals(launcher);
        shutdown(sockets[0], SHUT_WR);
        if (read(sockets[0], &failure, sizeof failure) > 0) waitpid(launcher->job, NULL, 0);
    }
    close(sockets[0]);
    errno = failure;
    return failure == 0;
}

int launcher_wait(Launcher *launcher) {
    sigset_t held = held_signals();
    int status = 0;
    while (waitpid(launcher->job, &status, WNOHANG) == 0) {
        siginfo_t info;
        int64_t left = launcher->held_count ? launcher->held[0].due - monotonic_ns() : 0;
        struct timespec patience = to_timespec(left);
        if (launcher->held_count && (left <= 0 || launcher->held_count == MOST_HELD_SIGNALS))
            release_first(launcher);
        else if ((left ? sigtimedwait(&held, &info, &patience) : sigwaitinfo(&held, &info)) > 0 &&
                 is_for_the_job(&info))
            hold(launcher, &info, false);
    }
    return status;
}

void launcher_finish(Launcher *launcher) {
    if (launcher->witness_socket >= 0) close(launcher->witness_socket);
    if (launcher->witness <= 0) return;
    kill(launcher->witness, SIGKILL);
    waitpid(launcher->witness, NULL, 0);
}

void die_of_interrupt(void) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}
