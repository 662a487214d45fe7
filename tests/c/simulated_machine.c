// The clock and the driver of tests/python/gpu/simulator.py, which preloads this as libnvidia-ml.so.1.
//
// The clocks stand still until the simulator moves them. They start far ahead, so no timed wait ends by itself, and
// the threads that wait stay out of the way. Only the thread that reads NVML is woken, at its virtual deadlines.
#include <errno.h>
#include <nvml.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { GPUS = 4, SECOND = 1000000000, READING_NS = 100 };

struct nvmlDevice_st {
    unsigned utilization, is_hot;
};

// The simulator reads and writes these.
_Atomic int64_t simulated_now, simulated_epoch, simulated_reading_due; // the clocks are real while the first is 0
struct nvmlDevice_st simulated_gpus[GPUS];

static _Thread_local bool reads_nvml;
static struct {
    sem_t is_asleep;
    pthread_cond_t *condition;
    pthread_mutex_t *lock;
    bool is_due;
} reader;

// Reading the clock takes time, so that no two things happen at once.
int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    if (!simulated_now || (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_REALTIME))
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    int64_t now = (simulated_now += READING_NS) + (clock_id == CLOCK_REALTIME ? simulated_epoch : 0);
    *tp = (struct timespec){now / SECOND, now % SECOND};
    return 0;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *abstime) {
    if (!reads_nvml) return pthread_cond_wait(cond, mutex);
    reader.condition = cond;
    reader.lock = mutex;
    reader.is_due = false;
    int64_t due = (int64_t)abstime->tv_sec * SECOND + abstime->tv_nsec;
    if (atomic_exchange(&simulated_reading_due, due) != due) sem_post(&reader.is_asleep);
    pthread_cond_wait(cond, mutex);
    return reader.is_due ? ETIMEDOUT : 0;
}

__attribute__((constructor)) static void prepare(void) { sem_init(&reader.is_asleep, 0, 0); }

void simulated_await_reading(void) {
    while (sem_wait(&reader.is_asleep)) continue;
}

void simulated_take_reading(void) {
    pthread_mutex_lock(reader.lock);
    reader.is_due = true;
    pthread_cond_broadcast(reader.condition);
    pthread_mutex_unlock(reader.lock);
    simulated_await_reading();
}

nvmlReturn_t nvmlInit_v2(void) {
    reads_nvml = true;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    *count = GPUS;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    *device = &simulated_gpus[index];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
    snprintf(uuid, length, "GPU-%08d-aaaa-bbbb-cccc-dddddddddddd", (int)(device - simulated_gpus));
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    *rates = (nvmlUtilization_t){.gpu = device->utilization};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
    *reasons = device->is_hot ? nvmlClocksThrottleReasonHwThermalSlowdown : 0;
    return NVML_SUCCESS;
}
