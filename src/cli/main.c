#include "base/version.h"
#include "cli/command.h"
#include "render/words.h"

extern const Command record_command, capture_command, stacks_command, report_command, show_command, sql_command,
    export_command;
extern const Command serve_command, diff_command, watch_command;

static const Command *const commands[] = {&record_command,  &report_command, &show_command, &sql_command,
                                          &export_command,  &serve_command,  &diff_command, &watch_command,
                                          &capture_command, &stacks_command};

static void print_help(FILE *out) {
    fputs("stepscope says where a training job's time goes, and what to change.\n\nUsage: stepscope COMMAND "
          "[options]\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        Str summary = str(commands[i]->summary);
        Str first_line = str_take(&summary, '\n');
        fprintf(out, "  %-8s %.*s\n", commands[i]->name, STR_ARGS(first_line));
    }
    fputs("\n`stepscope COMMAND --help` says more; `stepscope --version` gives the version.\n\nExamples:\n"
          "  stepscope record -- python train.py\n  stepscope report trace.pt.trace.json.gz\n  stepscope show kernels "
          "logs/\n",
          out);
}

static bool find_command(const char *name, const Command **command, Error *error) {
    *command = commands[0];
    for (size_t i = 1; i < COUNT_OF(commands); i++)
        if (edit_distance(name, commands[i]->name) < edit_distance(name, (*command)->name)) *command = commands[i];
    if (!strcmp(name, (*command)->name)) return true;
    if (edit_distance(name, (*command)->name) <= 2)
        return fail(error, "there is no command '%s'; did you mean '%s'?", name, (*command)->name);
    return fail(error, "there is no command '%s'; see `stepscope --help`", name);
}

static int run(char **words, Arguments *arguments, Error *error) {
    bool wants_help = str_is_any(str(words[1]), "help --help -h");
    if (!words[1] || (wants_help && !words[2])) {
        print_help(words[1] ? stdout : stderr);
        return words[1] ? EXIT_DONE : EXIT_BAD_INPUT;
    }
    if (!strcmp(words[1], "--version")) {
        printf("stepscope %s\n", stepscope_version);
        return EXIT_DONE;
    }
    const Command *command;
    if (!find_command(words[1 + wants_help], &command, error)) return EXIT_BAD_INPUT;
    if (!wants_help && !parse_arguments(command, words + 2, arguments, error)) return command->usage_status;
    if (!wants_help && !option_value(arguments, "help")) return command->run(arguments, error);
    print_command_help(command);
    return EXIT_DONE;
}

int main(int count, char **words) {
    if (count < 1) return EXIT_BAD_INPUT;
    Arguments arguments = {.process_arguments = words};
    Error error = {0};
    int status = run(words, &arguments, &error);
    if (error.message[0]) print_message("error: ", error.message);
    arena_free(&arguments.arena);
    return status;
}
