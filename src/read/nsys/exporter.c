#include "read/nsys/exporter.h"

#include "base/files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// As a shell would need it, for the user to copy.
static const char *quoted(Arena *arena, const char *path) {
    bool is_plain = true;
    for (const char *at = path; *at; at++) is_plain &= isalnum((unsigned char)*at) || strchr("/._-+,:@%", *at);
    if (is_plain) return path;
    Buffer text = {0};
    bool done = buffer_add(arena, &text, STR("'"));
    for (const char *at = path; *at; at++)
        done = done && buffer_add(arena, &text, *at == '\'' ? STR("'\\''") : (Str){at, 1});
    return done && buffer_add(arena, &text, STR("'")) ? text.items : NULL;
}

// Returns an errno. What it prints goes to `log`, since standard output is for results.
static int run(char *const *arguments, int log, int *status) {
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int code = posix_spawn_file_actions_init(&actions);
    if (code) return code;
    code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!code) code = posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    if (!code) code = posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    if (!code) code = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    // A caller that ignores SIGCHLD leaves no status to collect; the output then has to speak for itself.
    while (!code && waitpid(child, status, 0) < 0 && errno == EINTR) continue;
    return code;
}

static Str last_line(Str text) {
    text = str_trim(text);
    const char *end = str_find_last(text, "\n");
    return end ? str_between(end + 1, text.data + text.length) : text;
}

bool export_with_nsys(Arena *arena, const char *report, const char *output, Error *error) {
    char *input = text_format(arena, "%s%s", report[0] == '-' ? "./" : "", report),
         *target = text_copy(arena, str(output));
    const char *shown = input ? quoted(arena, input) : NULL;
    TRY(shown && target);
    char *arguments[] = {"nsys", "export",   "--type", "sqlite", "--force-overwrite",
                         "true", "--output", target,   input,    NULL};
    int log = memfd_create("stepscope-nsys", MFD_CLOEXEC), status = 0;
    if (log < 0) return fail(error, "cannot run nsys: %s", strerror(errno));
    int code = run(arguments, log, &status);
    Buffer said = {0};
    if (status) read_descriptor(arena, log, &said);
    close(log);
    if (code)
        return fail(error,
                    "it is an Nsight Systems report, and nsys %s. Where nsys is installed, run `nsys export --type "
                    "sqlite %s`, and read the .sqlite file",
                    code == ENOENT ? "is not on PATH" : "cannot be started", shown);
    return !status || fail(error, "`nsys export --type sqlite %s` failed%s%.*s", shown, said.count ? ": " : "",
                           STR_ARGS(last_line(buffer_str(&said))));
}
