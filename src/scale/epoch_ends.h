// What the `epochs` view does not say: whether an epoch was seen to its end, and whether a profiler slowed it.
#pragma once

#include "analyze/core/view.h"

// A row for each capture and epoch that has a selected step, with these sums over the ranks:
//   closed     another epoch follows it, or its iterator ran out; after a trainer resumed, its count shows a whole one
//   clipped    steps that the selection leaves out
//   profiled   selected steps in a profiler's window
extern const View epoch_ends_view;
