// Turns the events of an outline into spans. Threads take a block each, and write its rows in their final places.
#pragma once

#include "read/reader.h"
#include "read/xplane/meanings.h"

typedef struct {
    VEC(uint8_t) hints;                // by label
    uint64_t unnamed, untimed, broken; // events that were left out
} EventSummary;

// Rows follow the order of the file, so those of one line are adjacent. The summary lives in the builder's scratch.
bool read_events(const Content *content, const Outline *outline, const ReadOptions *options, Builder *builder,
                 EventSummary *summary);
