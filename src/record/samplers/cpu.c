#include "record/sampler.h"

enum { USER, NICE, SYSTEM, IDLE, IOWAIT, IRQ, SOFTIRQ, STEAL, TIME_KINDS };

static void sample(Gauge *gauge, void **state) {
    (void)state;
    for (Str rest = read_kept(gauge, "/proc/stat"); str_starts(rest, "cpu");) {
        Str line = str_take(&rest, '\n'), name = str_take_word(&line);
        int64_t ticks[TIME_KINDS], total = 0;
        read_integers(line, ticks, TIME_KINDS);
        if (ticks[IDLE] < 0) continue;
        for (size_t i = 0; i < TIME_KINDS; i++) total = add_capped(total, ticks[i] = max_i64(ticks[i], 0));
        bool is_whole_host = str_is(name, "cpu");
        int64_t busy = total - ticks[IDLE] - ticks[IOWAIT] - ticks[STEAL];
        log_percentage(gauge, (Metric){"cpu_utilization", "percent", is_whole_host ? STR("") : name}, busy, total);
        if (!is_whole_host) continue;
        log_percentage(gauge, (Metric){.metric = "cpu_iowait", .unit = "percent"}, ticks[IOWAIT], total);
        log_percentage(gauge, (Metric){.metric = "cpu_steal", .unit = "percent"}, ticks[STEAL], total);
    }
}

const Sampler cpu_sampler = {.sample = sample};
