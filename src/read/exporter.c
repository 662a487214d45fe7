#include "read/exporter.h"

#include "base/io/subprocess.h"

#include <ctype.h>
#include <errno.h>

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

static bool export(Arena *arena, const Exporter *exporter, const char *report, const char *const *words, Buffer *said,
                   Error *error) {
    Subprocess program = {words, .time_limit_ns = NO_TIME_LIMIT, .arena = arena, .output = said,
                          .stderr_use = STDERR_WITH_OUTPUT};
    Child child;
    Error cause = {0};
    if (!start_subprocess(&program, &child, &cause))
        return refuse(arena, exporter, report, child.start_errno == ENOENT ? "is not on PATH" : "cannot be started",
                      error);
    if (finish_subprocess(&program, &child, &cause)) return true;
    const char *shown = quoted(arena, report);
    return shown && cause.message[0] &&
           fail(error, "`%s %s` failed%s%.*s", exporter->before, shown, said->count ? ": " : "",
                STR_ARGS(complaint(buffer_str(said))));
}

bool export_with_nsys(Arena *arena, const char *report, const char *output, Error *error) {
    char *input = as_argument(arena, report);
    const char *arguments[] = {"nsys", "export",   "--type", "sqlite", "--force-overwrite",
                               "true", "--output", output,   input,    NULL};
    return input && export(arena, &nsys, report, arguments, &(Buffer){0}, error);
}

// Only the raw page has every metric, and only base units are not rounded.
bool export_with_ncu(Arena *arena, const char *report, Buffer *csv, Error *error) {
    char *input = as_argument(arena, report);
    const char *arguments[] = {"ncu", "--import", input, "--csv", "--page", "raw", "--print-units", "base", NULL};
    return input && export(arena, &ncu, report, arguments, csv, error);
}

bool require_ncu(Arena *arena, const char *report, Error *error) {
    return export(arena, &ncu, report, (const char *[]){"ncu", "--version", NULL}, &(Buffer){0}, error);
}
