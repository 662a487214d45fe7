// The commit that the job's code is at, and whether tracked files differ from it.
#include "base/clock.h"
#include "base/files.h"
#include "record/sampler.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE (30 * SECOND)
#define PATIENCE_AFTER_THE_JOB (400 * MILLISECOND)

enum { POLL_MS = 50, ENOUGH_OUTPUT = 4096 };

static pid_t start_git(const Gauge *gauge, const char *const *arguments, int output) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    if (posix_spawn_file_actions_init(&files) != 0) return -1;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t git = -1;
    bool has_started = !posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO) &&
                       !posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) &&
                       !posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
                       !posix_spawnp(&git, "git", &files, &attributes, (char *const *)arguments,
                                     (char *const *)gauge->subject->environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return has_started ? git : -1;
}

// Keeps the start of the output in gauge->text. False if it did not end in time.
static bool collect(Gauge *gauge, int fd) {
    gauge->text.count = 0;
    for (int64_t deadline = monotonic_ns() + PATIENCE; monotonic_ns() < deadline;) {
        if (*gauge->is_stopping) deadline = min_i64(deadline, monotonic_ns() + PATIENCE_AFTER_THE_JOB);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, POLL_MS) <= 0) continue;
        char bytes[ENOUGH_OUTPUT];
        ssize_t count = read(fd, bytes, sizeof bytes);
        if (count <= 0) return count == 0;
        if (gauge->text.count < ENOUGH_OUTPUT)
            TRY(buffer_add(&gauge->arena, &gauge->text, (Str){bytes, (size_t)count}));
    }
    return false;
}

// It takes no lock and starts no file watcher, so the repository is left as it was.
static bool ask_git(Gauge *gauge, const char *folder, const char *command, const char *first, const char *second) {
    const char *const arguments[] = {
        "git", "--no-optional-locks", "-c", "core.fsmonitor=", "-C", folder, command, first, second, NULL};
    int ends[2], status = -1;
    TRY(folder && pipe2(ends, O_CLOEXEC) == 0);
    pid_t git = start_git(gauge, arguments, ends[1]);
    close(ends[1]);
    if (git > 0 && !collect(gauge, ends[0])) kill(git, SIGKILL);
    close(ends[0]);
    return git > 0 && waitpid(git, &status, 0) == git && status == 0;
}

static bool describe_repository(Gauge *gauge, const char *folder) {
    TRY(ask_git(gauge, folder, "rev-parse", "--verify", "HEAD"));
    note_text(gauge, "git", "commit", str_trim(buffer_str(&gauge->text)));
    if (ask_git(gauge, folder, "status", "--porcelain", "--untracked-files=no"))
        note_text(gauge, "git", "dirty", str(gauge->text.count ? "true" : "false"));
    return true;
}

// Inside the job's own process it waits for the recording's end, since the job might reap a child that is not its own.
static void describe(Gauge *gauge, void *state) {
    (void)state;
    if (gauge->is_absent || (gauge->subject->job == getpid() && !*gauge->is_stopping)) return;
    gauge->is_absent = true;
    Str beside_script = gauge->subject->script ? path_folder(str(gauge->subject->script)) : STR(".");
    if (!describe_repository(gauge, text_copy(&gauge->arena, beside_script)) && !str_is(beside_script, "."))
        describe_repository(gauge, ".");
}

const Sampler git_sampler = {"git", SAMPLER_ONCE | SAMPLER_HOST_WIDE | SAMPLER_VITAL, .sample = describe};
