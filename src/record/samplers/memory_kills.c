// The kernel's count of processes that it killed for memory: the only evidence that a SIGKILL was one of those.
#include "base/files.h"
#include "record/cgroups.h"

typedef struct {
    const char *counter; // the file
    CgroupLimit limit;
    int64_t at_start, kills;
    int64_t used, most; // at the last reading before a kill
} Kills;

// The nearest group that counts them, so that other jobs' kills are left out where that is possible.
static void find_counter(SamplerContext *sampling, void *state) {
    Kills *kills = state;
    *kills = (Kills){.counter = "/proc/vmstat", .limit = cgroup_memory_limit(sampling), .at_start = UNKNOWN};
    Cgroup group = find_cgroup(sampling, "memory");
    for (bool exists = group.folder != NULL; exists; exists = cgroup_go_up(sampling, &group)) {
        const char *path =
            path_join(&sampling->arena, group.folder, group.is_unified ? "memory.events" : "memory.oom_control");
        if (!path || value_after(read_once(sampling, "%s", path), "oom_kill") < 0) continue;
        kills->counter = path;
        break;
    }
}

// Against the group's limit, or the host's memory when that is less.
static void read_memory(SamplerContext *sampling, Kills *kills) {
    Str host = read_kept(sampling, "/proc/meminfo");
    int64_t total = value_after(host, "MemTotal:"), available = value_after(host, "MemAvailable:");
    bool knows_host = available >= 0 && total >= available && total < INT64_MAX / 1024;
    if (kills->limit.amount != UNKNOWN && (!knows_host || kills->limit.amount < 1024 * total)) {
        kills->used = max_i64(cgroup_working_set(sampling, kills->limit.group), 0);
        kills->most = kills->limit.amount;
    } else if (knows_host) {
        kills->used = 1024 * (total - available);
        kills->most = 1024 * total;
    }
}

static void sample(SamplerContext *sampling, void *state) {
    Kills *kills = state;
    int64_t count = value_after(read_kept(sampling, "%s", kills->counter), "oom_kill");
    if (count < 0) return;
    if (kills->at_start == UNKNOWN) kills->at_start = count;
    if (count - kills->at_start > kills->kills) {
        kills->kills = count - kills->at_start;
        log_write(sampling->subject->log,
                  &(Record){RECORD_MEMORY_KILL, sampling->now, FIELDS(kills->kills, kills->used, kills->most)});
    }
    if (kills->kills)
        log_amount(sampling, (SystemMetric){"oom_kills", "count", sampling->subject->member}, kills->kills, 1);
    read_memory(sampling, kills);
}

const Sampler memory_kills_sampler = {"memory kill", SAMPLER_SLOW | SAMPLER_VITAL, sizeof(Kills), find_counter, sample};
