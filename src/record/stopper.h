// Signals the job when its run folder holds a new request to stop. It does so once: a second signal can abort a
// graceful stop.
#pragma once

#include <sys/types.h>

typedef struct Stopper Stopper;

// NULL if it could not start.
Stopper *stopper_start(const char *run_folder, pid_t job);

// For when the job has ended; `fatal_signal` is what killed it, or 0. Takes NULL.
void stopper_finish(Stopper *stopper, int fatal_signal);
