#include "render/progress_bar.h"

#include "base/clock.h"
#include "render/words.h"

#include <unistd.h>

#define FIRST_DRAW (100 * MILLISECOND)
#define REDRAW (50 * MILLISECOND)

enum { WIDTH = 24 };

static void draw(Progress *progress) {
    ProgressBar *bar = (ProgressBar *)progress;
    int64_t due = bar->next_draw, now = monotonic_ns();
    if (now < due || progress->total == 0 || !atomic_compare_exchange_strong(&bar->next_draw, &due, now + REDRAW))
        return;
    double fraction = fmin((double)progress->done / (double)progress->total, 1);
    int filled = (int)(fraction * WIDTH);
    fprintf(stderr, "\rreading [%.*s%*s] %3.0f%% of %s", filled, "########################", WIDTH - filled, "",
            100 * fraction, show_figure(integer((int64_t)progress->total), UNIT_BYTES).text);
    bar->is_drawn = true;
}

void progress_bar_start(ProgressBar *bar) {
    *bar = (ProgressBar){.progress.advanced = isatty(STDERR_FILENO) ? draw : NULL,
                         .next_draw = monotonic_ns() + FIRST_DRAW};
}

void progress_bar_clear(ProgressBar *bar) {
    if (bar->is_drawn) fprintf(stderr, "\r%*s\r", WIDTH + 28, "");
    bar->is_drawn = false;
}
