// Puts batches of parsed events into the capture, in file order, one thread at a time.
#pragma once

#include "read/chrome/events.h"
#include "read/chrome/pairs.h"

typedef struct {
    Builder *builder;
    Interval processes; // only events of these process ids are kept, when it is bounded
    bool is_foreign;    // as read_foreign_trace describes
    int64_t base_time;  // from a record among the events; 0 when there is none
    EventCounts counts;
    BeginsAndEnds halves;
    IntMap process_names;
    Buffer scratch;
    VEC(uint8_t) tracks_left_out;
    VEC(struct MemoryPlaces) memory_places;
    IntMap memory_places_by_label;
} Assembler;

bool assemble_batch(Assembler *assembler, EventParser *parser, const EventBatch *batch);

// Pairs begins with ends, names the tracks, and warns of what was repaired or left out.
bool assembler_finish(Assembler *assembler);
