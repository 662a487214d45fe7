// Files that tell of a job but hold none of its ranks, such as a log of its GPUs, join the runs that they lie beside.
#pragma once

#include "engine/discover/grouping.h"

// A file with no run to join becomes one.
bool attach_asides(Arena *arena, const LooseFiles *files, Found *found);
