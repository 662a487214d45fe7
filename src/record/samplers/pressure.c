// Pressure stalls: the share of time in which some task, or every task, waited for a resource.
#include "base/clock.h"
#include "record/cgroups.h"

static const struct {
    const char *resource, *some, *full, *some_in_group;
} kinds[] = {
    {"cpu", "cpu_pressure", NULL, "cgroup_cpu_pressure"},
    {"memory", "memory_pressure", "memory_pressure_full", "cgroup_memory_pressure"},
    {"io", "io_pressure", "io_pressure_full", "cgroup_io_pressure"},
};

static void log_stalls(SamplerContext *sampling, const char *metric, Str text, const char *extent) {
    while (text.length && metric) {
        Str line = str_take(&text, '\n');
        const char *total = str_starts(line, extent) ? str_find(line, "total=") : NULL;
        if (total)
            log_percentage(sampling, (SystemMetric){.metric = metric, .unit = "percent"},
                           only_integer(str_between(total + strlen("total="), line.data + line.length)),
                           sampling->now / MICROSECOND);
    }
}

// The group with the memory limit is the job as a whole.
static void find_group(SamplerContext *sampling, void *state) {
    *(Cgroup *)state = cgroup_memory_limit(sampling).group;
}

static void sample(SamplerContext *sampling, void *state) {
    const Cgroup *group = state;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        Str text = read_kept(sampling, "/proc/pressure/%s", kinds[i].resource);
        log_stalls(sampling, kinds[i].some, text, "some");
        log_stalls(sampling, kinds[i].full, text, "full");
        if (group->folder && group->is_unified)
            log_stalls(sampling, kinds[i].some_in_group,
                       read_kept(sampling, "%s/%s.pressure", group->folder, kinds[i].resource), "some");
    }
}

const Sampler pressure_sampler = {"pressure", SAMPLER_SLOW | SAMPLER_HOST_WIDE, sizeof(Cgroup), find_group, sample};
