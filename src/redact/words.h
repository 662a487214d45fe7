// Tells words and names from random text.
#pragma once

#include "base/text.h"

static inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
static inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
static inline bool is_letter(char c) { return is_upper(c) || is_lower(c); }
static inline bool is_alphanumeric(char c) { return is_letter(c) || is_digit(c); }
static inline bool is_identifier_character(char c) { return is_alphanumeric(c) || c == '_'; }
static inline bool is_name_character(char c) { return is_identifier_character(c) || c == '-' || c == '.'; }
static inline bool is_quote(char c) { return c == '"' || c == '\''; }
static inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
static inline bool is_not_space(char c) { return !is_space(c); }

// How many characters at the start of `text` belong.
size_t run_length(Str text, bool (*belongs)(char));

// Whether it is in a fixed list of the words of training's errors and options, in any case.
bool is_common_word(Str word);

// Letters, cased as people write them: "loader", "DataLoader", "NCCL".
bool is_spelled_like_a_word(Str word);

// As options and modules are named: "batch-size", "model.conv2d_width", "useBias".
bool is_spelled_like_a_name(Str name);
