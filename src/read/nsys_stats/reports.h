// Each takes the rows of one report into the capture, and counts those that it cannot read.
#pragma once

#include "model/builder.h"
#include "read/nsys_stats/columns.h"

typedef struct {
    size_t count, first_line;
} BrokenRows;

static inline void note_broken_row(BrokenRows *broken, const CsvReader *csv) {
    if (broken->count++ == 0) broken->first_line = csv->line;
}

bool read_kernel_summary(StatsTable *table, Builder *builder, BrokenRows *broken);
bool read_gpu_trace(StatsTable *table, Builder *builder, BrokenRows *broken);
