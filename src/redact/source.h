// Python source without the text of its string literals and comments. Every line stays in its place.
#pragma once

#include "base/text.h"
#include "redact/policy.h"

// `source` is a file or a notebook's cell from its start, since a string may begin far above the line that is wanted.
bool add_source(Arena *arena, Buffer *out, Str source, TextPolicy policy);

// For a few lines that were cut from their file with no allow-list, each to `longest_line` bytes. Only the one at
// `code_line`, from 0, is known to be code. Lines that may be in a string are hidden whole.
bool add_stored_lines(Arena *arena, Buffer *out, Str lines, size_t code_line, size_t longest_line);

// The length of the string literal whose opening quote starts `text`, or all of its line if it does not end.
size_t string_literal_length(Str text);
