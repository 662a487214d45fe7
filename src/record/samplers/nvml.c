// NVIDIA GPUs, through the driver's own library if there is one. It creates no CUDA context.
#include "record/sampler.h"

#include <dlfcn.h>
#include <stdio.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NO_FUNCTION = 13, SM_CLOCK = 1, MOST_GPUS = 64 };
enum { UTILIZATION, MEMORY, POWER, TEMPERATURE, CLOCK, THROTTLING, QUERY_COUNT };

// Reasons for a lower clock that point to cooling or the power supply, rather than to an idle GPU or its set limit.
#define TROUBLE_REASONS 0xE8u

typedef struct {
    void *handle;
    char name[16];
    bool refuses[QUERY_COUNT];
} Gpu;

typedef struct {
    void *library;
    int (*shutdown)(void);
    int (*queries[QUERY_COUNT])(void);
    Gpu gpus[MOST_GPUS];
    size_t count;
} Nvml;

static void find_function(const Nvml *nvml, const char *name, void *function) {
    void *address = dlsym(nvml->library, name);
    memcpy(function, &address, sizeof address);
}

// NVML ignores CUDA_VISIBLE_DEVICES. Its numbers are taken to follow the bus, as NVML's do.
static bool is_visible(unsigned index, const char *uuid) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (Str rest = str(list); rest.length;) {
        Str entry = str_trim(str_take(&rest, ','));
        bool names_it =
            str_starts(entry, "GPU-") && entry.length <= strlen(uuid) && str_equal(entry, (Str){uuid, entry.length});
        if (names_it || parse_integer(entry) == index || str_starts(entry, "MIG-")) return true;
        if (parse_integer(entry) < 0 && !str_starts(entry, "GPU-")) break;
    }
    return !list;
}

static void connect_to_driver(Nvml *nvml) {
    static const char *const names[QUERY_COUNT] = {
        "nvmlDeviceGetUtilizationRates", "nvmlDeviceGetMemoryInfo", "nvmlDeviceGetPowerUsage",
        "nvmlDeviceGetTemperature",      "nvmlDeviceGetClockInfo",  "nvmlDeviceGetCurrentClocksEventReasons"};
    nvml->library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!nvml->library) return;
    int (*init)(void), (*get_count)(unsigned *), (*get_handle)(unsigned, void **),
        (*get_uuid)(void *, char *, unsigned);
    find_function(nvml, "nvmlInit_v2", &init);
    find_function(nvml, "nvmlDeviceGetCount_v2", &get_count);
    find_function(nvml, "nvmlDeviceGetHandleByIndex_v2", &get_handle);
    find_function(nvml, "nvmlDeviceGetUUID", &get_uuid);
    if (!init || !get_count || !get_handle || init() != SUCCESS) return;
    find_function(nvml, "nvmlShutdown", &nvml->shutdown);
    for (size_t i = 0; i < QUERY_COUNT; i++) find_function(nvml, names[i], &nvml->queries[i]);
    if (!nvml->queries[THROTTLING])
        find_function(nvml, "nvmlDeviceGetCurrentClocksThrottleReasons", &nvml->queries[THROTTLING]);
    unsigned count = 0;
    if (get_count(&count) != SUCCESS) return;
    for (unsigned index = 0; index < count && index < MOST_GPUS; index++) {
        Gpu *gpu = &nvml->gpus[nvml->count];
        char uuid[96] = "";
        if (get_handle(index, &gpu->handle) != SUCCESS) continue;
        if (get_uuid) get_uuid(gpu->handle, uuid, sizeof uuid - 1);
        snprintf(gpu->name, sizeof gpu->name, "gpu%u", index);
        nvml->count += is_visible(index, uuid);
    }
}

// Two of the queries take a selector before their result.
static bool ask(const Nvml *nvml, Gpu *gpu, size_t query, void *result) {
    void (*function)(void) = (void (*)(void))nvml->queries[query];
    TRY(function && !gpu->refuses[query]);
    int code = query == TEMPERATURE || query == CLOCK
                   ? ((int (*)(void *, unsigned, void *))function)(gpu->handle, query == CLOCK ? SM_CLOCK : 0, result)
                   : ((int (*)(void *, void *))function)(gpu->handle, result);
    gpu->refuses[query] = code == NOT_SUPPORTED || code == NO_PERMISSION || code == NO_FUNCTION;
    return code == SUCCESS;
}

static void sample_gpu(Gauge *gauge, const Nvml *nvml, Gpu *gpu) {
    Str name = str(gpu->name);
    uint32_t small[2];
    uint64_t large[3];
    if (ask(nvml, gpu, UTILIZATION, small)) log_level(gauge, (Metric){"gpu_utilization", "percent", name}, small[0]);
    if (ask(nvml, gpu, MEMORY, large)) log_level(gauge, (Metric){"gpu_memory_used", "bytes", name}, (double)large[2]);
    if (ask(nvml, gpu, POWER, small)) log_level(gauge, (Metric){"gpu_power", "watts", name}, small[0] / 1000.0);
    if (ask(nvml, gpu, TEMPERATURE, small)) log_level(gauge, (Metric){"gpu_temperature", "celsius", name}, small[0]);
    if (ask(nvml, gpu, CLOCK, small)) log_level(gauge, (Metric){"gpu_clock", "MHz", name}, small[0]);
    if (ask(nvml, gpu, THROTTLING, large))
        log_level(gauge, (Metric){"gpu_throttled", "percent", name}, large[0] & TROUBLE_REASONS ? 100 : 0);
}

static void sample(Gauge *gauge, void **state) {
    Nvml *nvml = *state;
    if (!nvml) {
        // Connecting can take seconds, so the first readings wait for the next round's time.
        *state = nvml = arena_new(&gauge->arena, Nvml, 1);
        if (nvml) connect_to_driver(nvml);
        return;
    }
    for (size_t i = 0; i < nvml->count; i++) sample_gpu(gauge, nvml, &nvml->gpus[i]);
}

static void disconnect(void *state) {
    Nvml *nvml = state;
    if (nvml->shutdown) nvml->shutdown();
    if (nvml->library) dlclose(nvml->library);
}

const Sampler nvml_sampler = {.may_block = true, .sample = sample, .close = disconnect};
