// The allocators' events, which lie on the host's plane whichever device they are about.
#pragma once

#include "read/xplane/labels.h"

enum { MEMORY_FIGURES = 7 };

// What the memory events of one shape share.
typedef struct {
    uint8_t places[MEMORY_FIGURES]; // where each figure is among the stats, plus one
    int32_t device;
    StringId owner;
    bool frees;
} MemoryShape;

typedef struct {
    Allocation allocation;
    Pool pool;
} MemoryEvent;

bool describe_memory_shape(Builder *builder, const EventShape *shape, LinkHint hint, MemoryShape *memory);
MemoryEvent decode_memory_event(const MemoryShape *memory, const EventStat *stats, int64_t time, uint32_t track);
bool add_memory_event(Capture *capture, MemoryEvent event);
