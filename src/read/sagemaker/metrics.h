// SageMaker's system metrics, and what the model calls them.
#pragma once

#include "base/text.h"

typedef struct {
    const char *type, *source; // SageMaker's Type, and its Dimension or Name
    const char *metric, *unit;
    bool is_of_device; // then `source` is the Dimension and the device is the Name; otherwise the other way round
} KnownMetric;

// NULL for one that is not known.
const KnownMetric *metric_of_record(Str name, Str dimension);
const KnownMetric *metric_of_model(Str metric);
