// A hash map from 64-bit keys to row numbers. A zeroed map is empty.
#pragma once

#include "base/arena.h"

#include <stdint.h>

#define NO_ROW UINT32_MAX

typedef struct {
    struct IntMapSlot *slots;
    size_t count, capacity;
} IntMap;

// Replaces any earlier value. NO_ROW is allowed as a value, and reads as absent.
bool int_map_put(Arena *arena, IntMap *map, int64_t key, uint32_t row);
uint32_t int_map_get(const IntMap *map, int64_t key);
