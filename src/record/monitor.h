// Runs the system samplers on threads of their own, into the host's log.
#pragma once

#include "log/writer.h"

#include <sys/types.h>

typedef struct Monitor Monitor;

// NULL when memory runs out.
Monitor *monitor_start(LogWriter *log, pid_t job, int64_t interval_ns);

// False if a sampler is stuck in a driver. It may then still use the log, so that must not be freed.
bool monitor_stop(Monitor *monitor);
