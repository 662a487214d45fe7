// A profiler that loses an event's time writes 0 for it, which would stretch a trace back to the start of its clock.
#pragma once

#include "model/builder.h"

// Takes such spans out of a capture that is being built, with a warning that counts them.
bool drop_zeroed_spans(Builder *builder);
