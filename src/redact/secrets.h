// What is named like a secret, or looks like one. That is hidden under every policy.
#pragma once

#include "base/text.h"
#include "redact/policy.h"

// Whether an option, a variable or a key of this name is likely to hold a secret.
bool names_a_secret(Str name);

// Appends `text` without the values of such names, the credentials and queries of URLs, and what looks like a key.
bool add_redacted(Arena *arena, Buffer *out, Str text);
// For a line of Python, in which a value with no quotes is an expression, and stays unless it is a number.
bool add_redacted_code(Arena *arena, Buffer *out, Str line);
