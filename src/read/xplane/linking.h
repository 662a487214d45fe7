// What takes all the events to settle: which markers are the steps, and which call each run of an XLA program is for.
#pragma once

#include "read/xplane/events.h"

bool link_events(Builder *builder, const EventSummary *summary);
