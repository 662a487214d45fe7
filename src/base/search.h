// Binary search.
#pragma once

#include <stddef.h>

// The first `index` from `first` up to `end` at which `condition` holds, or `end` if there is none. Once it holds, it
// must hold for every later index. For example: FIRST_WHERE(i, 0, count, times[i] >= time).
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIRST_WHERE(index, first, end, condition)                                                                      \
    __extension__({                                                                                                    \
        size_t search_low = (first), search_high = (end);                                                              \
        while (search_low < search_high) {                                                                             \
            size_t index = search_low + (search_high - search_low) / 2;                                                \
            if (condition)                                                                                             \
                search_high = index;                                                                                   \
            else                                                                                                       \
                search_low = index + 1;                                                                                \
        }                                                                                                              \
        search_low;                                                                                                    \
    })
// NOLINTEND(bugprone-macro-parentheses)
