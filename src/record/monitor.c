#include "record/monitor.h"

#include "base/clock.h"
#include "base/threads.h"
#include "record/cores.h"

#define STOPPING_PATIENCE (3 * SECOND)

extern const Sampler cpu_sampler, memory_sampler, disk_sampler, network_sampler, job_sampler, nvml_sampler;

static const Sampler *const samplers[] = {&cpu_sampler,     &memory_sampler, &disk_sampler,
                                          &network_sampler, &job_sampler,    &nvml_sampler};

typedef struct {
    Monitor *monitor;
    bool may_block, is_running;
    pthread_t thread;
    Gauge gauge;
} Lane;

struct Monitor {
    int64_t interval;
    Alarm alarm;
    atomic_int last_series;
    Lane lanes[2];
};

static void *run_lane(void *context) {
    Lane *lane = context;
    Gauge *gauge = &lane->gauge;
    void *states[COUNT_OF(samplers)] = {0};
    int64_t interval = lane->monitor->interval, due = monotonic_ns();
    if (!lane->may_block)
        log_write(gauge->log, &(Record){RECORD_FACT, due, FIELDS(usable_cores(gauge)), .text = STR("usable_cores")});
    do {
        for (size_t i = 0; i < COUNT_OF(samplers); i++) {
            gauge->now = monotonic_ns();
            if (samplers[i]->may_block == lane->may_block) samplers[i]->sample(gauge, &states[i]);
        }
        // Rounds that were missed, as under SIGSTOP, are not made up for.
        due += interval * (1 + (monotonic_ns() - due) / interval);
    } while (alarm_sleep_until(&lane->monitor->alarm, due));
    for (size_t i = 0; i < COUNT_OF(samplers); i++)
        if (states[i] && samplers[i]->close) samplers[i]->close(states[i]);
    gauge_free(gauge);
    return NULL;
}

Monitor *monitor_start(LogWriter *log, pid_t job, int64_t interval_ns) {
    Monitor *monitor = calloc(1, sizeof *monitor);
    if (!monitor) return NULL;
    monitor->interval = interval_ns;
    alarm_init(&monitor->alarm);
    const char *root = getenv("STEPSCOPE_PRIVATE_SYSTEM_ROOT");
    for (size_t i = 0; i < COUNT_OF(monitor->lanes); i++) {
        Lane *lane = &monitor->lanes[i];
        *lane =
            (Lane){.monitor = monitor,
                   .may_block = i == 1,
                   .gauge = {.log = log, .last_series = &monitor->last_series, .root = root ? root : "", .job = job}};
        lane->is_running = start_quiet_thread(&lane->thread, run_lane, lane);
    }
    return monitor;
}

bool monitor_stop(Monitor *monitor) {
    alarm_stop(&monitor->alarm);
    bool all_ended = true;
    for (size_t i = 0; i < COUNT_OF(monitor->lanes); i++)
        if (monitor->lanes[i].is_running) all_ended &= join_or_detach(monitor->lanes[i].thread, STOPPING_PATIENCE);
    if (all_ended) free(monitor);
    return all_ended;
}
