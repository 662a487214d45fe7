// Replays what `record --tensors` logged.
#pragma once

#include "base/int_map.h"
#include "log/format.h"
#include "model/builder.h"

// Zeroed at the start of a log.
typedef struct {
    IntMap rows; // id in the log -> row in the capture
} LoggedTensors;

// Ignores records of other kinds, and those whose numbers make no sense. `arena` holds the memory of `tensors`.
bool replay_tensors(Builder *builder, Arena *arena, LoggedTensors *tensors, const Record *record);
