// Replays what the agent's hooks learnt of the training besides its phases: steps, work done and devices.
#pragma once

#include "log/format.h"
#include "model/builder.h"

// Ignores records of other kinds, and those whose numbers make no sense.
bool replay_training(Builder *builder, const Record *record);
