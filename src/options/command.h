// A subcommand is one file with one Command, and a line in commands.c. Parsing and help come from its table of options.
#pragma once

#include "base/text.h"

enum { EXIT_DONE = 0, EXIT_GATE_FAILED = 1, EXIT_BAD_INPUT = 2 };

typedef struct {
    const char *name; // NULL ends a table
    char letter;
    const char *value; // what it takes, for the help; NULL for a switch
    const char *help;
    const char *choices; // its possible values, separated by spaces, if they are few
} Option;

typedef struct {
    const char *name, *value, *choices;
} OptionValue;

typedef struct {
    Arena arena;
    VEC(OptionValue) options;
    TextVec operands; // followed by a NULL
    char **process_arguments;
} Arguments;

typedef struct {
    const char *name, *summary, *usage, *examples;
    const Option *options, *shared_options;
    bool takes_command; // options end at the first operand
    int usage_status;   // the exit status for wrong usage
    // Returns the exit status. A message left in `error` is printed.
    int (*run)(Arguments *arguments, Error *error);
} Command;

// Counts through all its options, and is NULL after the last.
const Option *command_option(const Command *command, size_t index);
// `word` is the option as typed, without any value.
bool find_option(const Command *command, const char *word, const Option **found, Error *error);

bool parse_arguments(const Command *command, char **words, Arguments *arguments, Error *error);
void print_command_help(const Command *command);

// The last value given, "" for a switch, or NULL.
const char *option_value(const Arguments *arguments, const char *name);

// Each leaves `result` as it is when the option was not given.
bool option_number(const Arguments *arguments, const char *name, int64_t least, int64_t most, int64_t *result,
                   Error *error);
// A number above 0.
bool option_real(const Arguments *arguments, const char *name, double *result, Error *error);
// An index into the option's choices.
bool option_choice(const Arguments *arguments, const char *name, int *result, Error *error);

// -1 if the word is not among them.
int choice_index(const char *choices, const char *word);
