#include "base/clock.h"
#include "base/hash.h"
#include "record/sampler.h"

#include <unistd.h>

enum { SECTORS_READ = 2, SECTORS_WRITTEN = 6, BUSY_MS = 9, FIELD_COUNT, SECTOR_SIZE = 512 };

// Partitions, and devices stacked on others, would count the same traffic again. `known` remembers the answers.
static bool is_physical_disk(SamplerContext *sampling, IntMap *known, Str name) {
    if (str_starts_any(name, "loop ram zram dm- md")) return false;
    int64_t key = (int64_t)hash_bytes(name.data, name.length);
    if (int_map_get(known, key) == NO_ROW) {
        int fd = open_source(sampling, "/sys/block/%.*s", STR_ARGS(name));
        if (fd >= 0) close(fd);
        TRY(int_map_put(&sampling->arena, known, key, fd >= 0));
    }
    return int_map_get(known, key);
}

static void sample(SamplerContext *sampling, void *state) {
    for (Str rest = read_kept(sampling, "/proc/diskstats"); rest.length;) {
        Str line = str_take(&rest, '\n'), name = {0};
        for (int word = 0; word < 3; word++) name = str_take_word(&line);
        int64_t fields[FIELD_COUNT];
        read_integers(line, fields, FIELD_COUNT);
        if ((fields[SECTORS_READ] <= 0 && fields[SECTORS_WRITTEN] <= 0) || !is_physical_disk(sampling, state, name))
            continue;
        log_rate(sampling, (SystemMetric){"disk_read", "bytes/s", name}, fields[SECTORS_READ], SECTOR_SIZE);
        log_rate(sampling, (SystemMetric){"disk_write", "bytes/s", name}, fields[SECTORS_WRITTEN], SECTOR_SIZE);
        log_percentage(sampling, (SystemMetric){"disk_busy", "percent", name}, fields[BUSY_MS],
                       sampling->now / MILLISECOND);
    }
}

const Sampler disk_sampler = {"disk", SAMPLER_HOST_WIDE, sizeof(IntMap), .sample = sample};
