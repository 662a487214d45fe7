#include "base/spelling.h"

#include <stdio.h>
#include <string.h>

// The Levenshtein distance over the first 63 bytes, or 1 when `a` is a part of `b`.
static size_t edit_distance(const char *a, const char *b) {
    size_t row[64], a_length = strnlen(a, 63), b_length = strnlen(b, 63);
    if (a_length >= 3 && a_length < b_length && strstr(b, a)) return 1;
    for (size_t j = 0; j <= b_length; j++) row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t best = diagonal + (a[i - 1] != b[j - 1]);
            if (row[j] + 1 < best) best = row[j] + 1;
            if (row[j - 1] + 1 < best) best = row[j - 1] + 1;
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[b_length];
}

bool spelling_matches(Spelling *spelling, const char *known) {
    size_t distance = edit_distance(spelling->typed, known);
    if (!spelling->nearest || distance < spelling->distance) {
        spelling->nearest = known;
        spelling->distance = distance;
    }
    return !strcmp(spelling->typed, known);
}

Suggestion did_you_mean(const Spelling *spelling) {
    Suggestion suggestion = {""};
    if (spelling->nearest)
        snprintf(suggestion.text, sizeof suggestion.text, "; did you mean %s%s%s?",
                 spelling->before ? spelling->before : "'", spelling->nearest, spelling->after ? spelling->after : "'");
    return suggestion;
}
