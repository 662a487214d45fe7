// Gives each distinct byte string a number, counting from 0 in order of first sight. A zeroed Interner is empty.
#pragma once

#include "base/int_map.h"
#include "base/text.h"

typedef uint32_t StringId;

typedef struct {
    Buffer bytes;       // each string, then a NUL
    VEC(uint64_t) ends; // of each string's NUL
    struct InternSlot *slots;
    size_t slot_count;
} Interner;

// `key` must not point into the interner. The id is new when it equals the count before the call.
bool intern(Arena *arena, Interner *interner, Str key, uint32_t *id);
// NO_ROW when the key is absent.
uint32_t intern_find(const Interner *interner, Str key);
void interner_clear(Interner *interner);

// For keys that are structs without padding, or arrays.
#define KEY_OF(value) ((Str){(const char *)&(value), sizeof(value)})

static inline size_t interner_count(const Interner *interner) { return interner->ends.count; }

// NUL-terminated, and valid until the next intern.
static inline Str interned(const Interner *interner, uint32_t id) {
    size_t start = id ? interner->ends.items[id - 1] + 1 : 0;
    return (Str){interner->bytes.items + start, interner->ends.items[id] - start};
}
