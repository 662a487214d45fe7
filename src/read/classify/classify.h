// Gives each label its traits, and finds the arguments that analyses read. A reader leaves this to read_part.
#pragma once

#include "model/builder.h"

// Once the capture has all its labels, and before builder_finish.
bool classify_capture(Builder *builder);
