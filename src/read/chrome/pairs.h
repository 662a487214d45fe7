// Joins begin and end events into spans.
#pragma once

#include "model/builder.h"

typedef struct {
    SpanRow span;
    int64_t key; // an end closes the latest open begin with its key
    bool begins;
} BeginOrEnd;

typedef VEC(BeginOrEnd) BeginsAndEnds;

typedef struct {
    uint64_t begins, ends;
} Unpaired;

// A lone end is dropped, as is a lone begin unless `keeps_open`: then it runs to the end of the trace.
bool pair_halves(Builder *builder, BeginsAndEnds *halves, bool keeps_open, Unpaired *unpaired);
