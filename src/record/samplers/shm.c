// /dev/shm, through which loader workers pass their batches.
#include "record/sampler.h"

#include <sys/statvfs.h>
#include <unistd.h>

static void sample(SamplerContext *sampling, void *state) {
    bool *is_noted = state;
    struct statvfs space;
    int fd = open_source(sampling, "/dev/shm");
    if (fd < 0) return;
    bool is_known = fstatvfs(fd, &space) == 0 && space.f_blocks >= space.f_bfree;
    close(fd);
    if (!is_known || space.f_blocks == 0) return;
    int64_t size = (int64_t)(space.f_blocks * space.f_frsize);
    log_amount(sampling, (SystemMetric){.metric = "shm_used", .unit = "bytes"},
               (int64_t)(space.f_blocks - space.f_bfree), (double)space.f_frsize);
    log_amount(sampling, (SystemMetric){.metric = "shm_size", .unit = "bytes"}, size, 1);
    if (!*is_noted) note_number(sampling, "limit", "shm_bytes", size);
    *is_noted = true;
}

const Sampler shm_sampler = {"/dev/shm", SAMPLER_SLOW | SAMPLER_HOST_WIDE, sizeof(bool), .sample = sample};
