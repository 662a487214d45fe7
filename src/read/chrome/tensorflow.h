// The trace.json.gz that the profiler of TensorFlow and JAX writes: a lossy copy of its XPlane.
#pragma once

#include "read/chrome/import.h"

// With `finds_steps` false, the capture has its steps from elsewhere and the trace's own markers are plain ranges.
bool import_tensorflow_trace(Builder *builder, const Capture *trace, int64_t shift, bool finds_steps);
