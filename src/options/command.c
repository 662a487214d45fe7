#include "options/command.h"

#include "base/numbers.h"
#include "base/spelling.h"

#include <inttypes.h>
#include <stdio.h>

static const Option help_option[] = {{"help", 'h', NULL, "show this help"}, {0}};

const Option *command_option(const Command *command, size_t index) {
    const Option *tables[] = {command->options, command->shared_options, help_option};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Option *option = tables[i]; option && option->name; option++)
            if (!index--) return option;
    return NULL;
}

bool find_option(const Command *command, const char *word, const Option **found, Error *error) {
    const char *name = word + (word[1] == '-' ? 2 : 1);
    Spelling spelling = {name, "--", ""};
    for (size_t i = 0; (*found = command_option(command, i)); i++) {
        bool is_letter = name[0] && name[0] == (*found)->letter && !name[1];
        bool is_name = spelling_matches(&spelling, (*found)->name);
        if (word[1] == '-' ? is_name : is_letter) return true;
    }
    if (spelling_is_close(&spelling))
        return fail(error, "%s has no option %s%s", command->name, word, did_you_mean(&spelling).text);
    return fail(error, "%s has no option %s; see `stepscope %s --help`", command->name, word, command->name);
}

static bool take_option(const Command *command, char ***words, Arguments *arguments, Error *error) {
    const char *word = *(*words)++, *value = word[1] == '-' ? strchr(word, '=') : NULL;
    const char *name = value ? text_copy(&arguments->arena, str_between(word, value++)) : word;
    const Option *option;
    TRY(name && find_option(command, name, &option, error));
    if (value && !option->value) return fail(error, "%s takes no value", name);
    if (!value && option->value && (!**words || !strcmp(**words, "--")))
        return fail(error, "%s needs a value: %s", name, option->value);
    if (!value) value = option->value ? *(*words)++ : "";
    return vec_push(&arguments->arena, &arguments->options, (OptionValue){option->name, value, option->choices});
}

// A query may well start with an SQL comment.
static bool is_option(const char *word) { return word[0] == '-' && word[1] && !(word[1] == '-' && is_space(word[2])); }

bool parse_arguments(const Command *command, char **words, Arguments *arguments, Error *error) {
    for (bool takes_options = true; *words;) {
        if (takes_options && !strcmp(*words, "--")) {
            takes_options = false;
            words++;
        } else if (takes_options && is_option(*words)) {
            TRY(take_option(command, &words, arguments, error));
        } else {
            TRY(vec_push(&arguments->arena, &arguments->operands, *words++));
            takes_options &= !command->takes_command;
        }
    }
    TRY(vec_push(&arguments->arena, &arguments->operands, NULL));
    arguments->operands.count--;
    return true;
}

void print_command_help(const Command *command) {
    printf("Usage: stepscope %s %s\n\n%s\n\nOptions:\n", command->name, command->usage, command->summary);
    const Option *option;
    for (size_t i = 0; (option = command_option(command, i)); i++) {
        char letter[] = {'-', option->letter, ',', '\0'}, form[64];
        snprintf(form, sizeof form, "%3s --%s %s", option->letter ? letter : "", option->name,
                 option->value ? option->value : "");
        printf("  %-26s %s\n", form, option->help);
    }
    printf("\nExamples:\n%s", command->examples);
}

static const OptionValue *last_given(const Arguments *arguments, const char *name) {
    for (size_t i = arguments->options.count; i-- > 0;)
        if (!strcmp(arguments->options.items[i].name, name)) return &arguments->options.items[i];
    return NULL;
}

const char *option_value(const Arguments *arguments, const char *name) {
    const OptionValue *given = last_given(arguments, name);
    return given ? given->value : NULL;
}

bool option_number(const Arguments *arguments, const char *name, int64_t least, int64_t most, int64_t *result,
                   Error *error) {
    const char *value = option_value(arguments, name);
    if (!value) return true;
    *result = parse_integer(str(value));
    return (*result >= least && *result <= most) ||
           fail(error, "--%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", name, least, most, value);
}

bool option_real(const Arguments *arguments, const char *name, double *result, Error *error) {
    const char *value = option_value(arguments, name);
    if (!value) return true;
    *result = parse_real(str(value));
    return (*result > 0 && *result < 9e18) || fail(error, "--%s takes a number above 0, not '%s'", name, value);
}

int choice_index(const char *choices, const char *word) {
    int index = 0;
    for (Str rest = str(choices); rest.length; index++)
        if (str_is(str_take(&rest, ' '), word)) return index;
    return -1;
}

bool option_choice(const Arguments *arguments, const char *name, int *result, Error *error) {
    const OptionValue *given = last_given(arguments, name);
    if (!given) return true;
    *result = choice_index(given->choices, given->value);
    return *result >= 0 || fail(error, "--%s is one of: %s; not '%s'", name, given->choices, given->value);
}
