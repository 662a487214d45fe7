#include "read/sagemaker/metrics.h"

static const KnownMetric known[] = {
    {"cpu", "CPUUtilization", "cpu_utilization", "percent", true},
    {"cpu", "I/OWaitPercentage", "cpu_iowait", "percent", true},
    {"gpu", "GPUUtilization", "gpu_utilization", "percent", true},
    {"gpu", "GPUMemoryUtilization", "gpu_memory_busy", "percent", true},
    {"memory", "MemoryUsedPercent", "memory_utilization", "percent"},
    {"i/o", "IOPS", "disk_operations", "operations/s"},
    {"i/o", "ReadThroughputInBytesPerSecond", "disk_read", "bytes/s"},
    {"i/o", "WriteThroughputInBytesPerSecond", "disk_write", "bytes/s"},
    {"network", "ReceiveBytesPerSecond", "network_receive", "bytes/s"},
    {"network", "TransmitBytesPerSecond", "network_send", "bytes/s"},
};

const KnownMetric *metric_of_record(Str name, Str dimension) {
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (str_is(known[i].is_of_device || !name.length ? dimension : name, known[i].source)) return &known[i];
    return NULL;
}

const KnownMetric *metric_of_model(Str metric) {
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (str_is(metric, known[i].metric)) return &known[i];
    return NULL;
}
