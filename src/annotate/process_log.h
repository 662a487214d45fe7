// This process's log: the state that the public API, the agent's calls and the samplers share.
#pragma once

#include "log/format.h"

// Each does nothing while there is no log.
void process_write(const Record *record);
int process_define(Record record);

// The calling thread's id in the log, or 0.
int process_thread(void);

// Changes whenever a log starts or ends, which makes all earlier ids void. Odd while there is a log.
unsigned process_generation(void);

// Lets each part forget, in a forked child, what only the parent has.
void ticks_after_fork(void);
void watcher_after_fork(void);
void marks_after_fork(void);
