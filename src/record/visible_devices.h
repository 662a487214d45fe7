#pragma once

#include "base/text.h"

// Reads a list such as CUDA_VISIBLE_DEVICES, which drivers' own interfaces ignore. Gives the place in it of the device
// that has this number among `count`, or this UUID; UNKNOWN when it is hidden. A NULL list hides nothing.
int64_t place_among_visible(const char *list, int64_t number, int64_t count, const char *uuid);
