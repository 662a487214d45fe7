// The table of commands. Help, shell completion, the man page and the reference all come from it.
#pragma once

#include "options/command.h"

#define PROGRAM_SUMMARY "says where a training job's time goes, and what to change"

extern const Command *const all_commands[];
extern const size_t command_count;

bool find_command(const char *name, const Command **command, Error *error);

// What the shells' scripts ask: prints the candidates for the last of `words`, or nothing where a file name is due.
#define COMPLETE_WORD "__complete"
void print_candidates(char **words);
