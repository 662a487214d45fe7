// Runs a command as if the shell had: same process group, terminal, descriptors, signal mask and dispositions.
#pragma once

#include "base/text.h"

#include <signal.h>

typedef struct {
    sigset_t original_mask;
    struct sigaction original_child_action;
    pid_t witness, job;
    int witness_socket;
} Launcher;

// Call first, while the process has one thread. From here on signals are held until launcher_wait passes them on.
// `own_arguments` is this process's argv, whose last words are `command`'s.
void launcher_prepare(Launcher *launcher, char **own_arguments, char *const *command);

// Whether the program would be found, so that a mistyped command leaves no run folder.
bool command_exists(const char *program);

// On failure, errno says why the command could not start.
bool launcher_start(Launcher *launcher, char *const *command);

// Forwards signals until the command ends, and returns its wait status.
int launcher_wait(Launcher *launcher);

void launcher_finish(Launcher *launcher);
