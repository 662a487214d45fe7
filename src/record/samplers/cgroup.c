// The job's limits, and its use of them. Each is read at the level where it is set.
#include "base/threads.h"
#include "record/cgroups.h"
#include "record/lease.h"

typedef struct {
    CgroupLimit cpu, memory;
    const char *cpu_accounts; // version 1 may mount these apart from the limit
    Shared shared_cpu, shared_memory;
} Limits;

static Shared share(Gauge *gauge, const char *kind, Cgroup group) {
    return (Shared){.identity = group.folder ? text_format(&gauge->arena, "%s %s", kind, group.folder) : NULL,
                    .other_name = gauge->subject->member};
}

static const char *find_cpu_accounts(Gauge *gauge, Cgroup limited) {
    if (!limited.folder || limited.is_unified) return NULL;
    Cgroup accounts = find_cgroup(gauge, "cpuacct");
    const char *path = limited.folder + limited.top_length;
    if (!accounts.folder || !str_starts(str(accounts.folder + accounts.top_length), path)) return NULL;
    return text_format(&gauge->arena, "%.*s%s", (int)accounts.top_length, accounts.folder, path);
}

static void find_limits(Gauge *gauge, void *state) {
    Limits *limits = state;
    limits->cpu = cgroup_cpu_limit(gauge);
    limits->memory = cgroup_memory_limit(gauge);
    limits->cpu_accounts = find_cpu_accounts(gauge, limits->cpu.group);
    limits->shared_cpu = share(gauge, "cpu", limits->cpu.group);
    limits->shared_memory = share(gauge, "memory", limits->memory.group);
    int64_t cores = (int64_t)allowed_cpu_count();
    if (limits->cpu.amount != UNKNOWN) cores = min_i64(cores, (limits->cpu.amount - 1) / 1000 + 1);
    log_write(gauge->subject->log, &(Record){RECORD_FACT, gauge->now, FIELDS(cores), .text = STR("usable_cores")});
    note_number(gauge, "limit", "usable_cores", cores);
    note_number(gauge, "limit", "cpu_millicores", limits->cpu.amount);
    note_number(gauge, "limit", "memory_bytes", limits->memory.amount);
}

static void sample_cpu(Gauge *gauge, const Limits *limits) {
    Str name = limits->shared_cpu.name, stat = read_kept(gauge, "%s/cpu.stat", limits->cpu.group.folder);
    Metric usage = {"cgroup_cpu", "cores", name};
    if (limits->cpu.amount != UNKNOWN)
        log_percentage(gauge, (Metric){"cgroup_cpu_throttled", "percent", name}, value_after(stat, "nr_throttled"),
                       value_after(stat, "nr_periods"));
    if (limits->cpu_accounts)
        log_rate(gauge, usage, only_integer(read_kept(gauge, "%s/cpuacct.usage", limits->cpu_accounts)), 1e-9);
    else
        log_rate(gauge, usage, value_after(stat, "usage_usec"), 1e-6);
    log_amount(gauge, (Metric){"cgroup_cpu_limit", "cores", name}, limits->cpu.amount, 1e-3);
}

static void sample(Gauge *gauge, void *state) {
    Limits *limits = state;
    if (hold_shared(gauge, &limits->shared_cpu, "cpu")) sample_cpu(gauge, limits);
    if (!hold_shared(gauge, &limits->shared_memory, "memory")) return;
    Str name = limits->shared_memory.name;
    log_amount(gauge, (Metric){"cgroup_memory", "bytes", name}, cgroup_working_set(gauge, limits->memory.group), 1);
    log_amount(gauge, (Metric){"cgroup_memory_limit", "bytes", name}, limits->memory.amount, 1);
}

const Sampler cgroup_sampler = {"cgroup", SAMPLER_SLOW, sizeof(Limits), find_limits, sample};
