// Builds TensorFlow's event files: TFRecords that each hold an Event message.
#pragma once

#include "annotate/tensor_api.h"
#include "base/text.h"

typedef struct {
    Str name;
    int dtype;
    const int64_t *shape;
    size_t rank;
    Str bytes;
} OutgoingTensor;

// Each adds one record with its checksums blank, or nothing if memory runs out.
bool add_version_event(Arena *arena, Buffer *file, int64_t wall_ns);
bool add_scalar_event(Arena *arena, Buffer *file, const TensorStep *step, Str tag, double value);
bool add_histogram_event(Arena *arena, Buffer *file, const TensorStep *step, Str tag, const TensorSummary *summary);
// With the step's mode as SageMaker Debugger stores it.
bool add_tensor_event(Arena *arena, Buffer *file, const TensorStep *step, const OutgoingTensor *tensor);

// A file holds tensors or other events, never both.
void fill_checksums(Buffer *file, bool has_tensors);
