// "Did you mean": finds the known name that is nearest to the one that a user typed.
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *typed;
    const char *before, *after; // what goes around the suggestion; quotes if NULL
    const char *nearest;        // NULL until a name has been tried
    size_t distance;
} Spelling;

// Whether `known` is what was typed. It is remembered if it is the nearest so far.
bool spelling_matches(Spelling *spelling, const char *known);

// For where a far-fetched suggestion would help less than a pointer to the list of names.
static inline bool spelling_is_close(const Spelling *spelling) { return spelling->nearest && spelling->distance <= 2; }

typedef struct {
    char text[1024];
} Suggestion;

// "; did you mean 'NAME'?", to end a message with. Empty if no name was tried.
Suggestion did_you_mean(const Spelling *spelling);
