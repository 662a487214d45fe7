#include "base/clock.h"
#include "record/sampler.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { SECTORS_READ = 2, SECTORS_WRITTEN = 6, BUSY_MS = 9, FIELD_COUNT, SECTOR_SIZE = 512 };

// Partitions, and devices stacked on others, would count the same traffic again.
static bool is_physical_disk(const Gauge *gauge, Str name) {
    if (str_starts_any(name, "loop ram zram dm- md")) return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sys/block/%.*s", gauge->root, STR_ARGS(name));
    return access(path, F_OK) == 0;
}

static void sample(Gauge *gauge, void **state) {
    (void)state;
    for (Str rest = read_kept(gauge, "/proc/diskstats"); rest.length;) {
        Str line = str_take(&rest, '\n'), name = {0};
        for (int word = 0; word < 3; word++) name = str_take_word(&line);
        int64_t fields[FIELD_COUNT];
        read_integers(line, fields, FIELD_COUNT);
        if ((fields[SECTORS_READ] <= 0 && fields[SECTORS_WRITTEN] <= 0) || !is_physical_disk(gauge, name)) continue;
        log_rate(gauge, (Metric){"disk_read", "bytes/s", name}, fields[SECTORS_READ], SECTOR_SIZE);
        log_rate(gauge, (Metric){"disk_write", "bytes/s", name}, fields[SECTORS_WRITTEN], SECTOR_SIZE);
        log_percentage(gauge, (Metric){"disk_busy", "percent", name}, fields[BUSY_MS], gauge->now / MILLISECOND);
    }
}

const Sampler disk_sampler = {.sample = sample};
