// What the events of TensorFlow, JAX and XLA mean, from 2020 on.
#pragma once

#include "model/vocabulary.h"
#include "read/xplane/outline.h"

// All the events with one name and the same stats, their numbers aside.
typedef struct {
    const Plane *plane;
    LineKind line;
    const EventName *name;
    const EventStat *stats; // the event's own, then those of its name
    size_t own_count, count;
} EventShape;

static inline EventStat shape_stat(const EventShape *shape, const char *name) {
    return find_stat(shape->plane, shape->stats, shape->count, name);
}

// What can only be settled once all events are read.
typedef enum {
    HINT_NONE,
    HINT_STEP, // these four could each be the step, the best first
    HINT_STORED_STEP,
    HINT_DEVICE_STEP,
    HINT_MODULE,
    HINT_JAX_CALL,
    HINT_XLA_OP, // on the CPU
    HINT_TPU_OP,
    HINT_REGION_START,
    HINT_REGION_END,
    HINT_ALLOCATION,
    HINT_FREE,
} LinkHint;

typedef struct {
    Kind kind;
    Role role;
    LinkHint hint;
    int64_t number;
    Str name, category;
    Str op, op_type; // of the event, or of the operator that a kernel works for
} EventMeaning;

EventMeaning meaning_of_event(const EventShape *shape);
