// Samples a thread's waits. The agent's sampling thread sleeps in here, without the GIL, and goes back to Python for
// a stack only when the watched thread is blocked. So a thread that is working is never disturbed.
#include "annotate/agent_api.h"
#include "annotate/process_log.h"
#include "annotate/sampling.h"
#include "base/clock.h"
#include "base/io/own_file.h"
#include "base/numbers.h"
#include "base/threads.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define LONGEST_PERIOD (50 * MILLISECOND)
enum { PATIENCE = 16, MOST_SLOWING = 5 };

static struct {
    Alarm alarm;
    bool is_started;
    _Atomic int64_t period;
    atomic_int thread, stat_fd; // of the watched thread
    OwnFile stat;               // the same descriptor, for closing
    atomic_bool has_ticks;

    // The sampling thread's own.
    int64_t looked_at;
    uint32_t noise;
    int64_t idle_looks; // in a row, that found the thread at work
    Record due;
} watcher = {.stat_fd = -1, .stat.fd = -1, .period = 10 * MILLISECOND};

void watcher_after_fork(void) {
    watcher.stat_fd = -1;
    own_file_close(&watcher.stat);
    watcher.is_started = false;
}

void stepscope_private_watch_this_thread(bool has_ticks) {
    if (!watcher.is_started) {
        alarm_init(&watcher.alarm);
        watcher.looked_at = monotonic_ns();
        watcher.is_started = true;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread_id());
    // Asked first, as the new descriptor may get the number of one that the job has closed.
    OwnFile before = own_descriptor(watcher.stat) < 0 ? NO_OWN_FILE : watcher.stat;
    watcher.stat = own_file(move_high(open(path, O_RDONLY | O_CLOEXEC)));
    watcher.thread = process_thread();
    watcher.has_ticks = has_ticks;
    watcher.stat_fd = watcher.stat.fd;
    own_file_close(&before);
}

void stepscope_private_stop_watching(void) {
    if (watcher.is_started) alarm_stop(&watcher.alarm);
    watcher_after_fork();
}

void stepscope_private_set_period(int64_t period) {
    watcher.period = period;
    set_tick_period(period);
}

// The letter after the name: R for running or ready to, S or D for blocked. 0 when the thread is gone.
static char thread_state(void) {
    char text[64];
    ssize_t count = pread(watcher.stat_fd, text, sizeof text, 0);
    const char *name_end = count > 2 ? memrchr(text, ')', (size_t)count - 2) : NULL;
    return (char)(name_end ? name_end[2] : 0);
}

bool stepscope_private_await_sample(void) {
    for (;;) {
        // An uneven period cannot fall into step with the training loop.
        watcher.noise = watcher.noise * 1664525 + 1013904223;
        // Each look takes a core from the job for a moment, so a thread that seldom waits gets fewer.
        int64_t period = min_i64(watcher.period * min_i64(1 + watcher.idle_looks / PATIENCE, MOST_SLOWING),
                                 max_i64(watcher.period, LONGEST_PERIOD));
        int64_t pause = period / 2 + period * (watcher.noise >> 22) / 1024;
        TRY(alarm_sleep_until(&watcher.alarm, monotonic_ns() + pause));
        int64_t now = monotonic_ns(), weight = min_i64(now - watcher.looked_at, 4 * period);
        watcher.looked_at = now;
        char state = thread_state();
        watcher.idle_looks = !state || (state == 'R' && watcher.has_ticks) ? watcher.idle_looks + 1 : 0;
        if (watcher.idle_looks) continue;
        watcher.due =
            (Record){RECORD_SAMPLE, now,
                     FIELDS(watcher.thread, 0, weight / MICROSECOND, state == 'R' ? CODE_NATIVE : CODE_WAITING)};
        return true;
    }
}

void stepscope_private_take_awaited(int stack) {
    watcher.due.fields[1] = stack;
    if (stack) process_write(&watcher.due);
}
