// A distribution strategy, or prefetch_to_device, puts a second pipeline between the loop and the user's. It only moves
// batches to a device, and its stages can have the same names as the user's.
#pragma once

#include "model/builder.h"

// Numbers those stages STAGE_TRANSFERS, and takes the requests that they make of the user's pipeline for background
// work, as the loop does not wait for them. A track's rows must be in order of start.
bool find_device_prefetch(Builder *builder);
