#pragma once

#include "record/sampler.h"

// The smaller of the affinity mask's size and the CPU quota of any cgroup above this process, rounded up.
int64_t usable_cores(Gauge *gauge);
