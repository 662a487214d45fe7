#include "cli/commands.h"

extern const Command record_command, report_command, show_command, sql_command, export_command, serve_command,
    diff_command, scale_command, watch_command, capture_command, stacks_command, upload_command, completions_command,
    man_command;

const Command *const all_commands[] = {
    &record_command, &report_command, &show_command,        &sql_command,   &export_command,
    &serve_command,  &diff_command,   &scale_command,       &watch_command, &capture_command,
    &stacks_command, &upload_command, &completions_command, &man_command,
};
const size_t command_count = COUNT_OF(all_commands);

bool find_command(const char *name, const Command **command, Error *error) {
    *command = all_commands[0];
    for (size_t i = 1; i < command_count; i++)
        if (edit_distance(name, all_commands[i]->name) < edit_distance(name, (*command)->name))
            *command = all_commands[i];
    if (!strcmp(name, (*command)->name)) return true;
    if (edit_distance(name, (*command)->name) <= 2)
        return fail(error, "there is no command '%s'; did you mean '%s'?", name, (*command)->name);
    return fail(error, "there is no command '%s'; see `stepscope --help`", name);
}
