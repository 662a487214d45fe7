// A raw tensor's elements as doubles, a block at a time.
#pragma once

#include "read/trial/records.h"

enum { BLOCK_ELEMENTS = 1024 };

typedef struct {
    size_t first, count;
    double values[BLOCK_ELEMENTS];
} ElementBlock;

// Moves on from a block whose `first` and `count` start at 0. A complex number counts as its magnitude. Not for
// strings.
bool next_block(const TensorRecord *tensor, ElementBlock *block);

double element_at(const TensorRecord *tensor, size_t index);
