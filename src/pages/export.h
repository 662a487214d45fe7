// The selected part of a run as one clock-aligned timeline, in Chrome trace JSON.
#pragma once

#include "engine/query/query.h"

#include <stdio.h>

// The caller checks the stream.
bool export_timeline(FILE *out, Run *run, const Question *question, Error *error);
