#pragma once

#include "engine/live/follow.h"
#include "model/results/snapshot.h"

// The caller frees glance->devices, even after a failure.
bool take_glance(Follower *follower, const Question *question, Glance *glance, Error *error);
