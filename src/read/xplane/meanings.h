// What the events of TensorFlow, JAX and XLA mean, from 2020 on.
#pragma once

#include "model/vocabulary.h"
#include "read/xplane/outline.h"

// All the events with one name and the same stats, their numbers aside.
typedef struct {
    const Plane *plane;
    LineKind line;
    const EventName *name;
    const Stat *stats; // the event's own, then those of its name
    size_t own_count, count;
} EventShape;

static inline Stat shape_stat(const EventShape *shape, const char *name) {
    return find_stat(shape->plane, shape->stats, shape->count, name);
}

// What can only be settled once all events are read.
typedef enum {
    CUE_NONE,
    CUE_STEP, // these four could each be the step, the best first
    CUE_STORED_STEP,
    CUE_DEVICE_STEP,
    CUE_MODULE,
    CUE_JAX_CALL,
    CUE_XLA_OP, // on the CPU
    CUE_TPU_OP,
    CUE_REGION_START,
    CUE_REGION_END,
    CUE_ALLOCATION,
    CUE_FREE,
} Cue;

typedef struct {
    Kind kind;
    Role role;
    Cue cue;
    int64_t number;
    Str name, category;
    Str op, op_type; // of the event, or of the operator that a kernel works for
} Meaning;

Meaning meaning_of_event(const EventShape *shape);
