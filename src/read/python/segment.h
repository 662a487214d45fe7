// Adds a Python profile to a capture, as one segment of it.
#pragma once

#include "model/builder.h"

// The phases of a job that a segment can cover.
#define PHASE_STEP "step"
#define PHASE_FORWARD "forward"
#define PHASE_AFTER_FORWARD "after_forward"
#define PHASE_BETWEEN_STEPS "between_steps"
#define PHASE_INITIALIZATION "initialization"
#define PHASE_FINALIZATION "finalization"

// What the caller knows of a profile. Text that is not known is NULL.
typedef struct {
    Interval time;     // on the capture's clock
    int64_t step;      // or UNKNOWN
    const char *mode;  // train, eval or predict
    const char *phase; // one of the above
    const char *timer; // wall, cpu or off_cpu
    const char *name;  // what the source calls it
} Segment;

// The file is cProfile's pstats or pyinstrument's JSON, told by content. Of a damaged file, the readable events are
// kept, with a warning. After a failure the capture is still sound, and the error does not name the path.
bool add_python_profile(Builder *builder, const char *path, const Segment *segment, Error *error);
