// Adds what one worker of a trial saved to a capture, which may have some of the same tensors from a log.
#pragma once

#include "model/builder.h"
#include "read/trial/listing.h"
#include "read/trial/records.h"

typedef enum {
    TRIAL_INDEX,   // where each tensor lies, and no more: no event file is opened that has an index
    TRIAL_FIGURES, // every record is checked and measured
} TrialDepth;

// Times are put on the capture's clock, so its epoch must be set. For the index alone, the steps must be new to it.
bool add_trial_worker(Builder *builder, const TrialWorker *worker, TrialDepth depth);

// Reads the record of a value that was saved raw. `tensor` points into `record`, which may be reused from call to call.
bool fetch_raw_tensor(Arena *arena, const Capture *capture, const TensorValue *value, Buffer *record,
                      TensorRecord *tensor, Error *error);
