// Holds the recent part of growing logs in memory, so that reading them again takes from the disk only what is new.
#pragma once

#include "log/reader.h"

typedef struct LogTails LogTails;

// NULL when memory runs out.
LogTails *log_tails_new(void);
void log_tails_free(LogTails *tails);

// Each log is brought up to date when it is first opened after this, and then stays as it is.
void log_tails_expire(LogTails *tails);

// As log_reader_open. Several threads may do this at once, for different paths.
bool log_tail_open(LogTails *tails, const char *path, LogReader *reader, Error *error);

// From now on the log reads as if it had begun at `time`, after `steps` more steps than before. What later records rely
// on, such as names, is kept. No reader may be open. Does nothing for a path that was never opened.
bool log_tail_forget(LogTails *tails, const char *path, int64_t time, int64_t steps);

// Whether all of the log has been forgotten, and it has not grown since.
bool log_tail_is_spent(LogTails *tails, const char *path);
