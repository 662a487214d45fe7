#pragma once

#include <stdint.h>

void set_tick_period(int64_t period);
