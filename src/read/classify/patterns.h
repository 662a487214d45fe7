// Tables that say what a name means.
#pragma once

#include "base/text.h"

// Each list holds globs, separated by single spaces. A glob matches a whole name. In it, * stands for any text, and a
// # before a * for one digit.
typedef struct {
    uint32_t meaning;
    const char *any;    // one of these has to match
    const char *also;   // and one of these, if there are any
    const char *unless; // and none of these
} NamePattern;

// The meaning of the first pattern that fits, or 0.
uint32_t first_meaning(const NamePattern *patterns, size_t count, Str name);
// The meanings of all that fit, which are flags.
uint32_t all_meanings(const NamePattern *patterns, size_t count, Str name);

#define FIRST_MEANING(patterns, name) first_meaning(patterns, COUNT_OF(patterns), name)
#define ALL_MEANINGS(patterns, name) all_meanings(patterns, COUNT_OF(patterns), name)
