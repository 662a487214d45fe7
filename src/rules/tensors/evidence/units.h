// How many of a layer's units are hardly ever active.
#pragma once

#include "rules/tensors/evidence/search.h"

#define UNIT_PARAMETERS                                                                                                \
    {"threshold_inactivity", 1, 0, 100, "a unit counts if it is active in less than this percentage of cases"}, {      \
        "threshold_layer", 50, 0, 100, "fire above this percentage of a layer's units"                                 \
    }

typedef struct {
    const TensorPoint *last; // NULL when too little was seen to tell
    double share;
    int64_t observations; // of each unit
} Inactivity;

// Over as many of the latest steps as it takes to tell a rare activity from none.
Inactivity find_inactive_units(const TensorSearch *search, const History *history, double least_percent);
