#include "read/exporter.h"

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

// The first line that ncu marks as an error, or else the last line.
static Str complaint(Str text) {
    text = str_trim(text);
    const char *mark = str_find(text, "==ERROR== "), *end = str_find_last(text, "\n");
    Str rest = str_between(mark ? mark + strlen("==ERROR== ") : end ? end + 1 : text.data, text.data + text.length);
    return str_take(&rest, '\n');
}

typedef struct {
    const char *program, *product;
    const char *before, *after; // the report's name, in the command that a user would run
    const char *result;
} Exporter;

static const Exporter nsys = {"nsys", "Nsight Systems", "nsys export --type sqlite", "", "the .sqlite file"},
                      ncu = {"ncu", "Nsight Compute", "ncu --import", " --csv > metrics.csv", "metrics.csv"};

static char *as_argument(Arena *arena, const char *path) {
    return text_format(arena, "%s%s", path[0] == '-' ? "./" : "", path);
}

static bool refuse(Arena *arena, const Exporter *exporter, const char *report, const char *trouble, Error *error) {
    const char *input = as_argument(arena, report), *shown = input ? quoted(arena, input) : NULL;
    return shown && fail(error, "it is an %s report, and %s %s. Where %s is installed, run `%s %s%s`, and read %s",
                         exporter->product, exporter->program, trouble, exporter->program, exporter->before, shown,
                         exporter->after, exporter->result);
}

static bool export(Arena *arena, const Exporter *exporter, const char *report, char *const *arguments, Buffer *said,
                   Error *error) {
    int log = memfd_create("stepscope-export", MFD_CLOEXEC), status = 0;
    if (log < 0) return fail(error, "cannot run %s: %s", exporter->program, strerror(errno));
    int code = run(arguments, log, &status);
    bool is_read = code || read_descriptor(arena, log, said);
    close(log);
    TRY(is_read);
    if (code) return refuse(arena, exporter, report, code == ENOENT ? "is not on PATH" : "cannot be started", error);
    const char *shown = quoted(arena, report);
    return shown && (!status || fail(error, "`%s %s` failed%s%.*s", exporter->before, shown, said->count ? ": " : "",
                                     STR_ARGS(complaint(buffer_str(said)))));
}

bool export_with_nsys(Arena *arena, const char *report, const char *output, Error *error) {
    char *input = as_argument(arena, report), *target = text_copy(arena, str(output));
    char *arguments[] = {"nsys", "export",   "--type", "sqlite", "--force-overwrite",
                         "true", "--output", target,   input,    NULL};
    return input && target && export(arena, &nsys, report, arguments, &(Buffer){0}, error);
}

// Only the raw page has every metric, and only base units are not rounded.
bool export_with_ncu(Arena *arena, const char *report, Buffer *csv, Error *error) {
    char *input = as_argument(arena, report);
    char *arguments[] = {"ncu", "--import", input, "--csv", "--page", "raw", "--print-units", "base", NULL};
    return input && export(arena, &ncu, report, arguments, csv, error);
}

bool require_ncu(Arena *arena, const char *report, Error *error) {
    return export(arena, &ncu, report, (char *[]){"ncu", "--version", NULL}, &(Buffer){0}, error);
}
