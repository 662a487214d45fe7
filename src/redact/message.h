// What a framework says of the job, in which the user's values may stand.
#pragma once

#include "base/text.h"
#include "redact/policy.h"

// An exception's message. A framework's keeps its words and numbers, but not what it quotes or what looks random. One
// that may be the user's keeps only common words and small numbers. Filtering twice changes nothing.
bool add_exception_message(Arena *arena, Buffer *out, Str message, bool is_frameworks, TextPolicy policy);

// Why a function was compiled again, such as "name == 'a'", without its strings and the source that it quotes.
bool add_recompile_reason(Arena *arena, Buffer *out, Str reason, TextPolicy policy);
