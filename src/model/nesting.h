#pragma once

#include "model/capture.h"

// Fills `order`, each span's parent and launch, and each track's range, kind and device; widens the capture's start
// and end to its spans. The result does not depend on the order of the rows.
bool nest_and_link(Capture *capture, size_t threads);
