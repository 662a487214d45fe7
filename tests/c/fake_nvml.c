// Stands in for NVIDIA's driver: two GPUs with fixed readings. The second has no power sensor.
#include <stdint.h>
#include <stdio.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { NOT_SUPPORTED = 3 };

static const unsigned indices[] = {0, 1};

int nvmlInit_v2(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = 2;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const unsigned **device) {
    *device = &indices[index];
    return 0;
}

int nvmlDeviceGetUUID(const unsigned *device, char *uuid, unsigned size) {
    return snprintf(uuid, size, "GPU-%u000-abcd", *device) < 0;
}

int nvmlDeviceGetUtilizationRates(const unsigned *device, unsigned rates[2]) {
    rates[0] = 40 + *device;
    rates[1] = 7;
    return 0;
}

int nvmlDeviceGetMemoryInfo(const unsigned *device, uint64_t memory[3]) {
    memory[0] = UINT64_C(80) << 30;
    memory[2] = (UINT64_C(10) + *device) << 30;
    memory[1] = memory[0] - memory[2];
    return 0;
}

int nvmlDeviceGetPowerUsage(const unsigned *device, unsigned *milliwatts) {
    *milliwatts = 250500;
    return *device ? NOT_SUPPORTED : 0;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(const unsigned *device, uint64_t *reasons) {
    *reasons = *device ? 0x40 : 0x4;
    return 0;
}
