#include "record/sampler.h"

enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, TIME_KINDS };

// Beyond so many, cores are read in slow rounds only: they would be most of the log.
enum { FEW_CORES = 16 };

static void sample(SamplerContext *sampling, void *state) {
    size_t *cores = state, lines = 0;
    for (Str rest = read_kept(sampling, "/proc/stat"); str_starts(rest, "cpu"); lines++) {
        if (lines > 0 && *cores > FEW_CORES && !sampling->is_slow_round) return;
        Str line = str_take(&rest, '\n'), name = str_take_word(&line);
        int64_t ticks[TIME_KINDS], total = 0;
        read_integers(line, ticks, TIME_KINDS);
        if (ticks[IDLE] < 0) continue;
        for (size_t i = 0; i < TIME_KINDS; i++) total = add_capped(total, ticks[i] = max_i64(ticks[i], 0));
        bool is_whole_host = str_is(name, "cpu");
        int64_t busy = total == INT64_MAX ? UNKNOWN : total - ticks[IDLE] - ticks[IOWAIT] - ticks[STEAL];
        log_percentage(sampling, (SystemMetric){"cpu_utilization", "percent", is_whole_host ? STR("") : name}, busy,
                       total);
        if (!is_whole_host) continue;
        log_percentage(sampling, (SystemMetric){.metric = "cpu_iowait", .unit = "percent"}, ticks[IOWAIT], total);
        log_percentage(sampling, (SystemMetric){.metric = "cpu_steal", .unit = "percent"}, ticks[STEAL], total);
    }
    *cores = lines ? lines - 1 : 0;
}

const Sampler cpu_sampler = {"cpu", SAMPLER_HOST_WIDE, sizeof(size_t), .sample = sample};
