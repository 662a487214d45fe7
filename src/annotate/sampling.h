#pragma once

#include <stdbool.h>
#include <stdint.h>

void set_tick_period(int64_t period);
bool has_untaken_ticks(void);

// While thinned, one tick in a few is kept and stands for them all. Backward passes and updates are most of a step,
// and their stack is nearly always the same.
void thin_ticks(bool is_thinned);
