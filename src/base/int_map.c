#include "base/int_map.h"

#include "base/error.h"
#include "base/hash.h"

typedef struct IntMapSlot {
    int64_t key;
    uint32_t row;
    bool used;
} IntMapSlot;

static IntMapSlot *find_slot(const IntMap *map, int64_t key) {
    size_t mask = map->capacity - 1, at = hash_u64((uint64_t)key) & mask;
    while (map->slots[at].used && map->slots[at].key != key) at = (at + 1) & mask;
    return &map->slots[at];
}

static bool grow(Arena *arena, IntMap *map) {
    IntMap larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 64};
    TRY(larger.slots = arena_new(arena, IntMapSlot, larger.capacity));
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].used) *find_slot(&larger, map->slots[i].key) = map->slots[i];
    arena_release(arena, map->slots);
    *map = larger;
    return true;
}

bool int_map_put(Arena *arena, IntMap *map, int64_t key, uint32_t row) {
    if (2 * map->count >= map->capacity) TRY(grow(arena, map));
    IntMapSlot *slot = find_slot(map, key);
    map->count += !slot->used;
    *slot = (IntMapSlot){.key = key, .row = row, .used = true};
    return true;
}

uint32_t int_map_get(const IntMap *map, int64_t key) {
    if (map->capacity == 0) return NO_ROW;
    const IntMapSlot *slot = find_slot(map, key);
    return slot->used ? slot->row : NO_ROW;
}
