#pragma once

#include "engine/live/follow.h"
#include "model/results/snapshot.h"

// The caller frees snapshot->devices, even after a failure.
bool take_snapshot(Follower *follower, const Question *question, Snapshot *snapshot, Error *error);
