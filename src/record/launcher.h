// Runs a command as if the shell had: same process group, terminal, descriptors, signal mask and dispositions.
#pragma once

#include "base/text.h"
#include "log/signal_ledger.h"

// One that the recorder got, while it waits to see whether the job gets it too.
typedef struct {
    int number;
    pid_t sender;
    int64_t due;
    bool is_forwarded;
} HeldSignal;

enum { MOST_HELD_SIGNALS = 64 };

typedef struct {
    sigset_t original_mask;
    struct sigaction original_child_action;
    pid_t witness, job;
    int witness_socket;
    SignalLedger *ledger; // may be NULL
    HeldSignal held[MOST_HELD_SIGNALS];
    size_t held_count;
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

// After Ctrl-C, a shell leaves its loop or script only if the command died of the signal: status 130 will not do.
// It returns in a container's first process, which cannot die so.
void die_of_interrupt(void);
