// The scripts only ask the executable, so they stay right when it is upgraded.
#include "analyze/core/view.h"
#include "cli/commands.h"

#include <stdio.h>

#define SHELLS "bash zsh fish"

// COMP_WORDS would split a range such as 5:8 in three.
static const char bash_script[] =
    "_stepscope() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words\n"
    "    read -ra words <<<\"$line\"\n"
    "    [[ $line == *' ' ]] && words+=('')\n"
    "    mapfile -t COMPREPLY < <(\"${1/#\\~/$HOME}\" " COMPLETE_WORD " \"${words[@]:1}\" | cut -f1)\n"
    "}\n"
    "complete -o default -o bashdefault -F _stepscope stepscope\n";

static const char zsh_script[] =
    "#compdef stepscope\n"
    "_stepscope() {\n"
    "    local -a found=(${(f)\"$(${~words[1]} " COMPLETE_WORD " \"${(@)words[2,CURRENT]}\")\"})\n"
    "    found=(${found/$'\\t'/:})\n"
    "    if (($#found)); then _describe stepscope found; else _files; fi\n"
    "}\n"
    "if [[ $funcstack[1] == _stepscope ]]; then _stepscope \"$@\"; else compdef _stepscope stepscope; fi\n";

static const char fish_script[] =
    "function __stepscope_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l current (commandline -ct)\n"
    "    set -l found (stepscope " COMPLETE_WORD " $words[2..] \"$current\")\n"
    "    if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path \"$current\"; end\n"
    "end\n"
    "complete -c stepscope -f -a '(__stepscope_complete)'\n";

static void offer(const char *typed, const char *dashes, Str word, const char *help) {
    char candidate[128];
    snprintf(candidate, sizeof candidate, "%s%.*s", dashes, STR_ARGS(word));
    Str rest = str(help), first_line = str_take(&rest, '\n');
    if (str_starts(str(candidate), typed)) printf("%s\t%.*s\n", candidate, STR_ARGS(first_line));
}

static void offer_each(const char *typed, const char *choices) {
    for (Str rest = str(choices); rest.length;) offer(typed, "", str_take(&rest, ' '), "");
}

static void offer_options(const char *typed, const Command *command) {
    const Option *option;
    for (size_t i = 0; (option = command_option(command, i)); i++) offer(typed, "--", str(option->name), option->help);
}

static void offer_first_operand(const char *typed, const Command *command) {
    if (!strcmp(command->name, "completions")) offer_each(typed, SHELLS);
    if (strcmp(command->name, "show") != 0) return;
    for (size_t i = 0; i < view_count; i++) offer(typed, "", str(all_views[i]->name), all_views[i]->help);
}

static void offer_arguments(const Command *command, char **words) {
    const Option *awaited = NULL;
    size_t operands = 0;
    for (; words[1]; words++) {
        if (!strcmp(*words, "--")) return;
        if (awaited) {
            awaited = NULL;
        } else if (**words == '-') {
            if (!find_option(command, *words, &awaited, &(Error){0}) || !awaited->value) awaited = NULL;
        } else if (command->takes_command) {
            return;
        } else {
            operands++;
        }
    }
    if (awaited)
        offer_each(*words, awaited->choices);
    else if (**words == '-')
        offer_options(*words, command);
    else if (!operands)
        offer_first_operand(*words, command);
}

void print_candidates(char **words) {
    const Command *command;
    if (words[0] && !words[1])
        for (size_t i = 0; i < command_count; i++)
            offer(words[0], "", str(all_commands[i]->name), all_commands[i]->summary);
    else if (words[0] && find_command(words[0], &command, &(Error){0}))
        offer_arguments(command, words + 1);
}

static int run(Arguments *arguments, Error *error) {
    const char *scripts[] = {bash_script, zsh_script, fish_script};
    int shell = arguments->operands.count == 1 ? choice_index(SHELLS, arguments->operands.items[0]) : -1;
    if (shell < 0) {
        error_set(error, "completions takes one of: " SHELLS);
        return EXIT_BAD_INPUT;
    }
    fputs(scripts[shell], stdout);
    return EXIT_DONE;
}

const Command completions_command = {
    .name = "completions",
    .summary = "Prints the script that completes commands, options and views in a shell.",
    .usage = "bash|zsh|fish",
    .examples = "  eval \"$(stepscope completions bash)\"\n"
                "  stepscope completions fish > ~/.config/fish/completions/stepscope.fish\n",
    .usage_status = EXIT_BAD_INPUT,
    .run = run};
