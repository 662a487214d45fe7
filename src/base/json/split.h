// Splits a JSON object into its numbers and its skeleton, 64 bytes at a time.
//
// The events of a trace differ mostly in their numbers. With each member's number cut out, what remains repeats, so
// a reader parses each distinct skeleton once and afterwards only looks it up.
#pragma once

#include "base/text.h"

// Stands in the skeleton for a number. It never appears there otherwise, as raw control bytes are refused.
#define JSON_HOLE '\x01'

// The text to split must be followed by this many readable bytes, of which the first is not part of a number.
enum { JSON_SPLIT_PADDING = 128 };

typedef struct {
    Arena *arena;
    Buffer skeleton;
    VEC(Str) numbers; // slices of the text, in order
    size_t length;    // of the object in the text
} JsonSplit;

typedef enum {
    SPLIT_DONE,
    SPLIT_UNFINISHED, // the text ends inside the object
    SPLIT_INVALID,    // a control byte where JSON allows none, as an unbalanced quote leads to; or too deep
    SPLIT_NO_MEMORY,
} SplitResult;

// `text` starts at the object's opening brace. Only strings and braces are checked, not the rest of the grammar.
typedef SplitResult (*JsonSplitter)(JsonSplit *split, Str text);

// The fastest that this processor runs, or the portable one when STEPSCOPE_SIMD is "off". All give equal results.
JsonSplitter json_best_splitter(void);

SplitResult json_split_portable(JsonSplit *split, Str text);
SplitResult json_split_avx2(JsonSplit *split, Str text);
SplitResult json_split_neon(JsonSplit *split, Str text);
