// Growable arrays that live in an arena. A zeroed vector is empty. Growing moves the items.
#pragma once

#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define VEC(type)                                                                                                      \
    struct {                                                                                                           \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                          \
        size_t count, capacity;                                                                                        \
    }

typedef VEC(uint32_t) U32Vec;
typedef VEC(int64_t) I64Vec;
typedef VEC(double) RealVec;
typedef VEC(const char *) TextVec;

#define vec_reserve(arena, vec, wanted)                                                                                \
    ((wanted) <= (vec)->capacity ||                                                                                    \
     arena_grow(arena, &(vec)->items, &(vec)->capacity, wanted, sizeof(__typeof__(*(vec)->items))))

#define vec_push(arena, vec, ...)                                                                                      \
    (vec_reserve(arena, vec, (vec)->count + 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), ++(vec)->count))

// Sets the count; added items are not zeroed.
#define vec_resize(arena, vec, wanted) (vec_reserve(arena, vec, wanted) && ((vec)->count = (wanted), true))

// Makes `index` valid, with zeroed items up to it.
#define vec_cover(arena, vec, index)                                                                                   \
    ((index) < (vec)->count ||                                                                                         \
     (vec_reserve(arena, vec, (size_t)(index) + 1) &&                                                                  \
      (memset((vec)->items + (vec)->count, 0, ((size_t)(index) + 1 - (vec)->count) * sizeof *(vec)->items),            \
       (vec)->count = (size_t)(index) + 1)))

#define vec_last(vec) ((vec)->items[(vec)->count - 1])

#define vec_sort(vec, compare)                                                                                         \
    ((vec)->count > 1 ? qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)), compare) : (void)0)
