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
// warning, if it cannot, or for a process of the job when the folder has reached its limit.
LogWriter *log_open(const char *run_folder, const char *folder, const Manifest *manifest);
void log_rewrite_manifest(LogWriter *writer, const Manifest *manifest);
const char *log_name(const LogWriter *writer);

// Safe from any thread, but not from a signal handler. Never waits for the disk.
void log_write(LogWriter *writer, const Record *record);

// Has the writer's thread flush now, without waiting for it.
void log_flush_soon(LogWriter *writer);
// How many flushes have ended.
int64_t log_flush_count(const LogWriter *writer);

// Adds to the run's context, unless the value is empty.
void log_note(LogWriter *writer, const char *topic, Str name, Str value);

// What the log leaves out by now, to keep the folder under its limit.
Thinning log_thinning(const LogWriter *writer);

// Calls `task` on the writer's thread before each flush.
void log_set_task(LogWriter *writer, void (*task)(void));

// False if the file system does not answer.
bool log_close(LogWriter *writer);
// Flushes for the last time but frees nothing, for when a thread that is stuck may yet write. False if that hangs.
bool log_stop(LogWriter *writer);
// For a forked child, in which the writer's thread does not exist.
void log_abandon(LogWriter *writer);

// Prints the warning unless a process of the job has already used that token.
void warn_once(const char *run_folder, const char *token, const char *message);
