// Asks a job to stop, from any host that sees its run folder. A request is a file that names the signal.
#pragma once

#include "base/text.h"

// "TERM" or "SIGTERM", in any case; "" is SIGTERM. 0 for a signal that no job takes as a request to stop.
int stop_signal_named(Str name);

// On failure, errno says why.
bool request_stop(const char *run_folder, Str signal_name);

// The paths of the requests so far, the oldest first.
bool list_stop_requests(Arena *arena, const char *run_folder, TextVec *paths);
