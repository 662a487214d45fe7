// Trials: tensors in TFRecord files, as smdebug and `record --tensors` save them.
#pragma once

#include "read/reader.h"
#include "read/trial/listing.h"

#define RAW_TENSORS_FOLDER "tensors" // of a run folder

extern const Reader trial_reader;

// Gives each worker of the trial to the last part of its rank. One whose rank has none becomes a part of its own.
bool join_trial(Arena *arena, const TrialListing *trial, Source *source);

// The same for a trial that lies within the folder that `source` came from, if there is one.
bool join_inner_trial(Arena *arena, const char *folder, Source *source);

// Adds the part's tensors, if it has any, to what its reader has read.
bool read_joined_tensors(const Part *part, const ReadOptions *options, Builder *builder);
