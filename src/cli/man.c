#include "base/version.h"
#include "cli/commands.h"

#include <stdio.h>

static const char closing_sections[] =
    ".SH EXIT STATUS\n"
    "0 when done, warnings included; 1 when a check of --fail-on or --fail-if-slower failed; 2 for wrong usage or no "
    "usable input.\n"
    ".B record\n"
    "exits as its command did: 128+N for a signal, 126 or 127 when the command cannot start,\n"
    "and 125 for its own wrong usage.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B XDG_CACHE_HOME\nParsed files are cached in its folder \\fIstepscope\\fR (default: \\(ti/.cache).\n"
    ".TP\n.B STEPSCOPE_PYTHON\nThe Python that calls services such as S3.\n"
    ".TP\n.B NO_COLOR\nSwitches colour off.\n";

// As roff would otherwise take some characters for requests, or set them so that they cannot be pasted.
static void print_literal(const char *text) {
    static const char special[] = "\\-'`~^\"";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha", "\\(dq"};
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n')) fputs("\\&", stdout);
        const char *found = strchr(special, *at);
        found ? fputs(escapes[found - special], stdout) : putchar(*at);
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_literal(text);
    fputs(after, stdout);
}

static void print_option(const Option *option) {
    fputs(".TP\n", stdout);
    if (option->letter) printf("\\fB\\-%c\\fR, ", option->letter);
    print_between("\\fB\\-\\-", option->name, "\\fR");
    if (option->value) print_between(" \\fI", option->value, "\\fR");
    print_between("\n", option->help, "\n");
}

static void print_command(const Command *command) {
    printf(".SS stepscope %s", command->name);
    print_between(" ", command->usage, "\n");
    print_between("", command->summary, "\n");
    const Option *option;
    for (size_t i = 0; (option = command_option(command, i)); i++)
        if (strcmp(option->name, "help") != 0) print_option(option);
    print_between(".PP\n.EX\n", command->examples, ".EE\n");
}

static int run(Arguments *arguments, Error *error) {
    if (arguments->operands.count) {
        error_set(error, "man takes no operands; for one command, see `stepscope COMMAND --help`");
        return EXIT_BAD_INPUT;
    }
    printf(".TH STEPSCOPE 1 \"\" \"stepscope %s\"\n", stepscope_version);
    print_between(".SH NAME\nstepscope \\- ", PROGRAM_SUMMARY, "\n");
    fputs(".SH SYNOPSIS\n\\fBstepscope\\fR \\fICOMMAND\\fR [\\fIoptions\\fR]\n.SH COMMANDS\n", stdout);
    for (size_t i = 0; i < command_count; i++) print_command(all_commands[i]);
    fputs(closing_sections, stdout);
    return EXIT_DONE;
}

const Command man_command = {.name = "man",
                             .summary = "Prints the man page, as roff.",
                             .usage = "[options]",
                             .examples = "  stepscope man | man -l -\n",
                             .usage_status = EXIT_BAD_INPUT,
                             .run = run};
