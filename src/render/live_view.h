// A running job, as `watch` shows it. Each returns false only when memory runs out; the caller checks the stream.
#pragma once

#include "model/results/report.h"
#include "model/results/snapshot.h"
#include "render/words.h"

bool print_live_page(FILE *out, const char *path, const Snapshot *snapshot, const Report *report, Screen screen);

// The same in one plain line, without the findings.
void print_live_line(FILE *out, const Snapshot *snapshot, const Report *report);
