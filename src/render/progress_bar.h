#pragma once

#include "base/progress.h"

#include <stdbool.h>

typedef struct {
    Progress progress;
    _Atomic int64_t next_draw;
    atomic_bool is_drawn;
} ProgressBar;

// Draws on stderr if that is a terminal, once the work has taken long enough to notice.
void progress_bar_start(ProgressBar *bar);
void progress_bar_clear(ProgressBar *bar);
