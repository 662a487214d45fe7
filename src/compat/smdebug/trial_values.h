// Reads one tensor of a Trial at many steps.
#pragma once

#include "compat/smdebug/trial.h"

// The tensor's value in the page, or NULL. `name` is from Trial.names.
const TensorValue *value_in_page(const ShardSave *page, uint32_t name);

// The index of the first page at or after the step.
size_t first_page_at(const Trial *trial, int64_t step);

// The reductions that follow from a log's figures, by smdebug's names.
#define LOGGED_REDUCTIONS "min max mean std variance sum l1 l2 abs_max abs_mean"

typedef struct {
    uint32_t name;
    const char *worker;    // NULL for the first that has the tensor at each step
    const char *reduction; // to take from a log's figures in place of the tensor; may be NULL
    uint64_t most_bytes;   // the steps beyond that are left out, but never the first
} ValueQuery;

typedef struct {
    TensorRecord tensor; // with no dtype when there is no such value
    const char *problem; // when that is for damage
} FetchedValue;

typedef struct {
    FetchedValue *items;
    Arena *arenas; // of the threads that read them
    size_t count, arena_count;
} FetchedValues;

// Gives a value for each of the first steps. False only when memory runs out; free the values even then.
bool fetch_values(Arena *arena, const Trial *trial, const ValueQuery *query, const I64Vec *steps,
                  FetchedValues *values);
void fetched_values_free(FetchedValues *values);
