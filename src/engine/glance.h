#pragma once

#include "engine/follow.h"
#include "model/glance.h"

// The caller frees glance->devices, even after a failure.
bool take_glance(Follower *follower, const Question *question, Glance *glance, Error *error);
