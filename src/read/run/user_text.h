// The one way by which the user's own text gets from a log into a capture. A run that was recorded with no allow-list
// is filtered here, so every output is.
#pragma once

#include "log/format.h"
#include "model/builder.h"
#include "redact/policy.h"

typedef struct {
    TextPolicy policy;
    const char *command, *folder; // the command waits for the folder that its paths start at
} UserText;

TextPolicy text_policy_of_log(Arena *arena, const char *log_path);

// Takes a record of any kind. Call finish_notes after the log's last.
bool replay_note(Builder *builder, UserText *user, const Record *record);
bool finish_notes(Builder *builder, const UserText *user);

// Replaces a compilation's arguments, a JSON object, with ones whose reason is filtered.
bool filter_compilation(Arena *arena, const UserText *user, Str *args);
