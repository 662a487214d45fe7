// Samples a thread's work with a timer on its CPU clock. The clock stops while the thread waits, so no sleep or
// blocking call is ever interrupted.
//
// The handler notes when the tick came and what code it found, and passes the signal on to Python. Python's handler
// runs later, between two bytecodes, and gives the stack for all the ticks since.
#include "annotate/agent_api.h"
#include "annotate/libraries.h"
#include "annotate/process_log.h"
#include "annotate/sampling.h"
#include "base/clock.h"
#include "base/threads.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { RING_SIZE = 1024, THINNING = 5 };

typedef struct {
    int64_t time, weight;
    uintptr_t address;
} Tick;

static struct {
    bool is_running;
    timer_t timer;
    int signal_number;
    struct sigaction python;
    int64_t cpu_time; // at the last tick
    atomic_bool is_thinned;
    unsigned thinned_count;
    Tick ring[RING_SIZE];
    atomic_size_t written, taken;
} ticks;

static uintptr_t interrupted_address(const ucontext_t *context) {
#if defined(__x86_64__)
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return (uintptr_t)context->uc_mcontext.pc;
#else
    (void)context;
    return 0;
#endif
}

static void keep_tick(Tick tick) {
    size_t written = ticks.written;
    // In a very long native call the ring fills, and its last tick comes to stand for the rest.
    if (written - ticks.taken == RING_SIZE) {
        ticks.ring[(written - 1) % RING_SIZE].weight += tick.weight;
        return;
    }
    ticks.ring[written % RING_SIZE] = tick;
    ticks.written = written + 1;
}

static void on_tick(int signal_number, siginfo_t *info, void *context) {
    (void)info;
    int saved_errno = errno;
    int64_t cpu_time = clock_ns(CLOCK_THREAD_CPUTIME_ID), weight = cpu_time - ticks.cpu_time;
    ticks.cpu_time = cpu_time;
    if (ticks.is_thinned) weight *= ticks.thinned_count++ % THINNING ? 0 : THINNING;
    if (weight) {
        keep_tick((Tick){monotonic_ns(), weight, interrupted_address(context)});
        ticks.python.sa_handler(signal_number);
    }
    errno = saved_errno;
}

void thin_ticks(bool is_thinned) { atomic_store_explicit(&ticks.is_thinned, is_thinned, memory_order_relaxed); }

void set_tick_period(int64_t period) {
    struct itimerspec times = {to_timespec(period), to_timespec(period)};
    if (ticks.is_running) timer_settime(ticks.timer, 0, &times, NULL);
}

bool stepscope_private_start_ticks(int signal_number, int64_t period) {
    struct sigaction ours = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
    event._sigev_un._tid = thread_id();
    TRY(!ticks.is_running && sigaction(signal_number, NULL, &ticks.python) == 0);
    TRY(!(ticks.python.sa_flags & SA_SIGINFO) && ticks.python.sa_handler != SIG_DFL &&
        ticks.python.sa_handler != SIG_IGN);
    TRY(timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &ticks.timer) == 0);
    sigaction(signal_number, &ours, NULL);
    ticks.signal_number = signal_number;
    ticks.cpu_time = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    ticks.taken = ticks.written;
    ticks.is_thinned = false;
    ticks.is_running = true;
    set_tick_period(period);
    return true;
}

void stepscope_private_stop_ticks(void) {
    if (!ticks.is_running) return;
    timer_delete(ticks.timer);
    // Ignoring a signal discards one that is pending, which would otherwise kill the process once it has no handler.
    sigaction(ticks.signal_number, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(ticks.signal_number, &ticks.python, NULL);
    ticks.is_running = false;
}

void ticks_after_fork(void) {
    if (ticks.is_running) sigaction(ticks.signal_number, &ticks.python, NULL);
    ticks.is_running = false;
}

bool has_untaken_ticks(void) { return ticks.taken != ticks.written; }

void stepscope_private_take_ticks(int stack) {
    int thread = process_thread();
    for (size_t end = ticks.written; ticks.taken != end; ticks.taken++) {
        Tick tick = ticks.ring[ticks.taken % RING_SIZE];
        if (stack)
            process_write(&(Record){RECORD_SAMPLE, tick.time,
                                    FIELDS(thread, stack, tick.weight / MICROSECOND, classify_address(tick.address))});
    }
}
