// Appends records to a log. Writing only encodes into memory; a thread of the writer's own does the I/O. A writer
// that fails warns once, for the whole job, and from then on discards. Uses libc alone.
#pragma once

#include "log/format.h"

typedef struct LogWriter LogWriter;

// What a log's manifest says. Negative numbers and NULL text are left out.
typedef struct {
    const char *role; // host, process, rank or worker
    int64_t rank, world_size;
    const char *parent; // for a worker, the name of its training process's log
    const char *command;
} Manifest;

// Creates FOLDER/NAME.log and NAME.json in the run folder, with a name of this process's own. NULL, after the
// warning, if it cannot.
LogWriter *log_open(const char *run_folder, const char *folder, const Manifest *manifest);
void log_rewrite_manifest(LogWriter *writer, const Manifest *manifest);
const char *log_name(const LogWriter *writer);

// Safe from any thread, but not from a signal handler. Never waits for the disk.
void log_write(LogWriter *writer, const Record *record);

// Calls `task` on the writer's thread before each flush.
void log_set_task(LogWriter *writer, void (*task)(void));

void log_close(LogWriter *writer);
// For a forked child, in which the writer's thread does not exist.
void log_abandon(LogWriter *writer);

// Prints the warning unless a process of the job has already used that token.
void warn_once(const char *run_folder, const char *token, const char *message);
