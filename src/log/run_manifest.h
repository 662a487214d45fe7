// What run.json says of the whole run. The recorder, the agent and the readers all ask here. Uses libc alone.
#pragma once

#include "redact/policy.h"

#include <stdbool.h>
#include <stdint.h>

// The values of "text".
#define FILTERED_TEXT "filtered"
#define KEPT_TEXT "kept"

TextPolicy text_policy_of(const char *run_folder);

// Tells apart the runs that have had one path. 0 when the folder does not say.
uint64_t run_id_of(const char *run_folder);

// Whether the run that had this id was deleted, and another has its path now.
bool run_was_replaced(const char *run_folder, uint64_t id);
