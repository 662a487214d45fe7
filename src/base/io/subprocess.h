// Runs another program to its end, within a time limit.
#pragma once

#include "base/text.h"

#include <stdatomic.h>
#include <sys/types.h>

// Where the program finds `Subprocess.attachment`.
#define ATTACHMENT_PATH "/proc/self/fd/3"

#define NO_TIME_LIMIT INT64_MAX

typedef enum { STDERR_SHOWN, STDERR_WITH_OUTPUT, STDERR_DROPPED } StderrUse;

typedef struct {
    const char *const *words;       // the program, which is looked for on PATH, its arguments and a NULL
    const char *const *environment; // NULL for ours
    Str input;
    Str attachment; // the content of a file for it, if any
    int64_t time_limit_ns;
    // If given, this takes the place of ending_was_asked. Once it is true, the program has `grace_ns` more.
    const atomic_bool *is_stopping;
    int64_t grace_ns;
    bool has_socket;    // as its descriptor 4, for a program that is started and finished apart
    bool has_own_group; // so that whatever it starts is ended with it; Ctrl-C then does not reach it
    // What it prints is added here. With no buffer, that goes to our stderr.
    Arena *arena;
    Buffer *output;
    size_t enough_output; // if not 0, nothing is added to a buffer that has this many bytes
    StderrUse stderr_use;
} Subprocess;

// Fails unless the program exits with 0. It is killed at the time limit, and when ending_was_asked.
bool run_subprocess(const Subprocess *subprocess, Error *error);

typedef struct {
    int input[2], output[2], socket[2], attachment;
    pid_t pid;
    int start_errno; // why it could not be started
    Str unsent;
} Child;

// The same in two halves, between which the caller talks to the program over child->socket[0]. Its input must then fit
// in a pipe. Finishing closes the socket, and the time limit counts from there.
bool start_subprocess(const Subprocess *subprocess, Child *child, Error *error);
bool finish_subprocess(const Subprocess *subprocess, Child *child, Error *error);

// Whether a signal to end this process has come, and is being held.
bool ending_was_asked(void);
