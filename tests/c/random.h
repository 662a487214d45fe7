// A seeded generator, so that every run of a property test sees the same cases.
#pragma once

#include "base/hash.h"

static inline size_t random_below(uint64_t *state, size_t limit) { return hash_u64(++*state) % limit; }
