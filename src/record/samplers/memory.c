#include "record/sampler.h"

static void sample(SamplerContext *sampling, void *state) {
    (void)state;
    Str text = read_kept(sampling, "/proc/meminfo");
    int64_t total = value_after(text, "MemTotal:"), available = value_after(text, "MemAvailable:"),
            shared = value_after(text, "Shmem:");
    if (available >= 0 && total >= available) {
        log_level(sampling, (SystemMetric){.metric = "memory_used", .unit = "bytes"},
                  1024 * (double)(total - available));
        log_level(sampling, (SystemMetric){.metric = "memory_available", .unit = "bytes"}, 1024 * (double)available);
    }
    if (shared >= 0)
        log_level(sampling, (SystemMetric){.metric = "memory_shared", .unit = "bytes"}, 1024 * (double)shared);
}

const Sampler memory_sampler = {"memory", SAMPLER_HOST_WIDE, .sample = sample};
