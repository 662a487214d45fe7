// What smdebug calls a span's track, its node and the kind of its file.
#pragma once

#include "compat/smdebug/visit.h"

#define PYTHON_TIMELINE "PythontimelineMetrics"

typedef struct {
    Str node, file_type;
    int64_t pid, tid; // unless the span's arguments say otherwise
} TrackIds;

// One for each track of the capture, and after those one for the capture as a whole. NULL when memory runs out.
TrackIds *place_tracks(const Visit *visit);

// For a source other than SageMaker: the track, and the name if smdebug has one of its own. The track is empty for a
// span that is left out. Valid until the next call.
bool name_span(const Visit *visit, uint32_t row, Buffer *scratch, Str *track, Str *name);
