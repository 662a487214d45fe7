#include "base/io/subprocess.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_END, WRITE_END };
enum { OUR_END, ITS_END };
enum { ATTACHMENT_DESCRIPTOR = 3, SOCKET_DESCRIPTOR = 4, TICK_MS = 10 };

bool ending_was_asked(void) {
    sigset_t held;
    return sigpending(&held) == 0 &&
           (sigismember(&held, SIGINT) || sigismember(&held, SIGTERM) || sigismember(&held, SIGHUP));
}

static void close_once(int *fd) {
    if (*fd >= 0) close(*fd);
    *fd = -1;
}

static bool open_descriptors(const Subprocess *subprocess, Child *child) {
    TRY(pipe2(child->input, O_CLOEXEC) == 0 && fcntl(child->input[WRITE_END], F_SETFL, O_NONBLOCK) == 0);
    TRY(!subprocess->output || pipe2(child->output, O_CLOEXEC) == 0);
    TRY(!subprocess->has_socket || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, child->socket) == 0);
    if (!subprocess->attachment.length) return true;
    child->attachment = memfd_create("stepscope", MFD_CLOEXEC);
    return child->attachment >= 0 &&
           write_all(child->attachment, subprocess->attachment.data, subprocess->attachment.length);
}

static bool spawn(const Subprocess *subprocess, Child *child) {
    posix_spawn_file_actions_t moves;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    sigdelset(&all, SIGHUP); // so that nohup covers it too
    posix_spawn_file_actions_init(&moves);
    posix_spawn_file_actions_adddup2(&moves, child->input[READ_END], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&moves, subprocess->output ? child->output[WRITE_END] : STDERR_FILENO,
                                     STDOUT_FILENO);
    if (subprocess->stderr_use == STDERR_WITH_OUTPUT)
        posix_spawn_file_actions_adddup2(&moves, STDOUT_FILENO, STDERR_FILENO);
    if (subprocess->stderr_use == STDERR_DROPPED)
        posix_spawn_file_actions_addopen(&moves, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    if (child->attachment >= 0) posix_spawn_file_actions_adddup2(&moves, child->attachment, ATTACHMENT_DESCRIPTOR);
    if (subprocess->has_socket) posix_spawn_file_actions_adddup2(&moves, child->socket[ITS_END], SOCKET_DESCRIPTOR);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (subprocess->has_own_group ? POSIX_SPAWN_SETPGROUP : 0));
    int cause = posix_spawnp(&child->pid, subprocess->words[0], &moves, &attributes, (char *const *)subprocess->words,
                             subprocess->environment ? (char *const *)subprocess->environment : environ);
    posix_spawn_file_actions_destroy(&moves);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause == 0;
}

// The pipe's other end stays open here too, so a program that reads nothing causes no SIGPIPE.
static void feed(Child *child) {
    Str *rest = &child->unsent;
    ssize_t count = rest->length ? write(child->input[WRITE_END], rest->data, rest->length) : 0;
    if (count > 0) *rest = str_skip(*rest, (size_t)count);
    if (rest->length == 0) close_once(&child->input[WRITE_END]);
}

static bool drain(const Subprocess *subprocess, Child *child) {
    char bytes[1 << 16];
    ssize_t count = read(child->output[READ_END], bytes, sizeof bytes);
    if (count == 0) close_once(&child->output[READ_END]);
    bool has_enough = subprocess->enough_output && subprocess->output->count >= subprocess->enough_output;
    return count <= 0 || has_enough || buffer_add(subprocess->arena, subprocess->output, (Str){bytes, (size_t)count});
}

// Whatever the program started may keep the pipe open, so the output ends once it has exited and the pipe is empty.
static bool converse(const Subprocess *subprocess, Child *child, int *status, Error *error) {
    int64_t deadline = add_capped(monotonic_ns(), subprocess->time_limit_ns);
    while (monotonic_ns() < deadline) {
        if (!subprocess->is_stopping && ending_was_asked()) return fail(error, "it was interrupted");
        if (subprocess->is_stopping && *subprocess->is_stopping)
            deadline = min_i64(deadline, monotonic_ns() + subprocess->grace_ns);
        struct pollfd pipes[] = {{child->input[WRITE_END], POLLOUT}, {child->output[READ_END], POLLIN}};
        // A program that has closed its output is about to exit.
        int wait_ms = !child->pid ? 0 : subprocess->output && child->output[READ_END] < 0 ? 1 : TICK_MS;
        if (poll(pipes, COUNT_OF(pipes), wait_ms) < 0) continue;
        if (pipes[0].revents) feed(child);
        if (pipes[1].revents)
            TRY(drain(subprocess, child));
        else if (!child->pid)
            return true;
        if (child->pid && waitpid(child->pid, status, WNOHANG) != 0) child->pid = 0;
    }
    return fail(error, "it did not finish within %.3g s", (double)subprocess->time_limit_ns / 1e9);
}

static void close_descriptors(Child *child) {
    int *all[] = {&child->input[READ_END], &child->input[WRITE_END], &child->output[READ_END], &child->socket[OUR_END],
                  &child->attachment};
    for (size_t i = 0; i < COUNT_OF(all); i++) close_once(all[i]);
}

bool start_subprocess(const Subprocess *subprocess, Child *child, Error *error) {
    *child = (Child){{-1, -1}, {-1, -1}, {-1, -1}, .attachment = -1, .unsent = subprocess->input};
    bool has_started = open_descriptors(subprocess, child) && spawn(subprocess, child);
    if (!has_started) {
        child->start_errno = errno;
        error_set(error, "cannot run %s: %s", subprocess->words[0], strerror(errno));
    }
    close_once(&child->output[WRITE_END]);
    close_once(&child->socket[ITS_END]);
    if (has_started)
        feed(child);
    else
        close_descriptors(child);
    return has_started;
}

bool finish_subprocess(const Subprocess *subprocess, Child *child, Error *error) {
    int status = 0;
    close_once(&child->socket[OUR_END]);
    bool done = converse(subprocess, child, &status, error);
    if (child->pid) {
        kill(subprocess->has_own_group ? -child->pid : child->pid, SIGKILL);
        waitpid(child->pid, NULL, 0);
    }
    close_descriptors(child);
    TRY(done);
    if (WIFSIGNALED(status)) return fail(error, "it was killed by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || fail(error, "it exited with status %d", WEXITSTATUS(status));
}

bool run_subprocess(const Subprocess *subprocess, Error *error) {
    Child child;
    return start_subprocess(subprocess, &child, error) && finish_subprocess(subprocess, &child, error);
}
