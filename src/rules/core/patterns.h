// Lists of regular expressions, separated by commas, as SageMaker's rules take them.
#pragma once

#include "base/text.h"

#include <regex.h>

enum { MOST_PATTERNS = 32 };

typedef struct {
    regex_t items[MOST_PATTERNS];
    size_t count;
} Patterns;

// POSIX's extended syntax, with Python's \d, (?: and lazy repeats. Free the patterns even if this fails.
bool patterns_compile(Patterns *patterns, const char *list, Error *error);
void patterns_free(Patterns *patterns);

// Whether any is found anywhere in the text.
bool patterns_match(const Patterns *patterns, const char *text);
