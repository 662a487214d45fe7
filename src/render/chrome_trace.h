// Writes captures as one Chrome trace, for Perfetto and for reading back.
//
// Each capture gets a block of process ids. The header lists the blocks, which is how a reader parts the ranks again.
#pragma once

#include "base/json/writer.h"
#include "model/capture.h"

#include <stdio.h>

typedef struct {
    FILE *out;
    Json json;
    uint64_t next_flow, next_thread;
} TraceWriter;

// Context is device work that ran during the chosen steps but belongs to others. It is written as a phase of the
// device: a timeline and the budget show the device busy, and the totals of kernels leave it out.
typedef enum { SPAN_LEFT_OUT, SPAN_CHOSEN, SPAN_CONTEXT } SpanChoice;

typedef struct {
    const Capture *capture;
    size_t index; // in the order of the header
    int64_t rank, shift;
    Interval time;          // of the instants, allocations and readings to write, on the capture's clock
    const uint8_t *choices; // a SpanChoice for each span
    int64_t first_step;     // the number of the first selected step, for markers that carry none
} TracePiece;

// Call these in this order, and then free the arena of `json`. Each returns false only when memory runs out; the caller
// checks the stream.
bool trace_begin(TraceWriter *writer, int64_t origin);
bool trace_list_piece(TraceWriter *writer, const TracePiece *piece);
void trace_begin_events(TraceWriter *writer);
bool trace_write_piece(TraceWriter *writer, const TracePiece *piece);
bool trace_end(TraceWriter *writer);
