#pragma once

#include "log/writer.h"
#include "redact/policy.h"

// Notes the command, the scheduler's job and the variables that bear on speed, all without their secrets. A NULL
// command stands for this process's own.
void log_launch_context(LogWriter *log, char *const *command, TextPolicy policy);
