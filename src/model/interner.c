#include "model/interner.h"

#include "base/hash.h"

typedef struct InternSlot {
    uint32_t hash;
    uint32_t id_plus_one; // 0 in a free slot
} InternerSlot;

static InternerSlot *find_slot(const Interner *interner, Str key, uint32_t hash) {
    size_t mask = interner->slot_count - 1;
    for (size_t at = hash & mask;; at = (at + 1) & mask) {
        InternerSlot *slot = &interner->slots[at];
        if (!slot->id_plus_one) return slot;
        if (slot->hash != hash) continue;
        Str known = interned(interner, slot->id_plus_one - 1);
        if (known.length == key.length && (key.length == 0 || !memcmp(known.data, key.data, key.length))) return slot;
    }
}

static bool grow(Arena *arena, Interner *interner) {
    size_t count = interner->slot_count ? 2 * interner->slot_count : 64;
    InternerSlot *slots = count <= UINT32_MAX ? arena_new(arena, InternerSlot, count) : NULL;
    TRY(slots);
    for (size_t i = 0; i < interner->slot_count; i++) {
        if (!interner->slots[i].id_plus_one) continue;
        size_t at = interner->slots[i].hash & (count - 1);
        while (slots[at].id_plus_one) at = (at + 1) & (count - 1);
        slots[at] = interner->slots[i];
    }
    arena_release(arena, interner->slots);
    interner->slots = slots;
    interner->slot_count = count;
    return true;
}

bool intern(Arena *arena, Interner *interner, Str key, uint32_t *id) {
    if (2 * interner->ends.count >= interner->slot_count) TRY(grow(arena, interner));
    uint32_t hash = (uint32_t)hash_bytes(key.data, key.length);
    InternerSlot *slot = find_slot(interner, key, hash);
    if (!slot->id_plus_one) {
        TRY(vec_reserve(arena, &interner->ends, interner->ends.count + 1) && buffer_add(arena, &interner->bytes, key));
        interner->ends.items[interner->ends.count++] = interner->bytes.count++;
        *slot = (InternerSlot){.hash = hash, .id_plus_one = (uint32_t)interner->ends.count};
    }
    *id = slot->id_plus_one - 1;
    return true;
}

uint32_t intern_find(const Interner *interner, Str key) {
    if (interner->slot_count == 0) return NO_ROW;
    return find_slot(interner, key, (uint32_t)hash_bytes(key.data, key.length))->id_plus_one - 1;
}

void interner_clear(Interner *interner) {
    interner->bytes.count = interner->ends.count = 0;
    if (interner->slots) memset(interner->slots, 0, interner->slot_count * sizeof(InternerSlot));
}
