#include "compat/itwinai/their_figures.h"

#include "read/itwinai/profile_table.h"

#define MICROSECOND_S 1e-6
#define HOUR_S 3600.0
// itwinai adds this to each divisor, so a job with no GPU time scores 0.
#define TINY_S 1e-10

enum { STRATEGY, WORKERS, EPOCH_TIME, SPEEDUP };

static const Column columns[] = {{"strategy", UNIT_TEXT},        {"workers", UNIT_COUNT},
                                 {"avg_epoch_time", UNIT_REAL},  {"speedup", UNIT_REAL},
                                 {"total_energy_wh", UNIT_REAL}, {"utilization", UNIT_REAL},
                                 {"vs_other", UNIT_SHARE},       {"vs_communication", UNIT_SHARE}};

// The GPU points that share a timestamp.
typedef struct {
    double points, utilization_sum, utilization_count;
} GpuSample;

typedef struct {
    const char *strategy;
    int64_t workers;
    double epoch_sum, epoch_count, joules;
    bool has_power, has_profile;
    IntMap times;
    VEC(GpuSample) moments;
    TimeSplit profile;
} PooledJobs;

typedef struct {
    Arena arena;
    Interner strategies, keys;
    VEC(PooledJobs) groups;
} Pooling;

static PooledJobs *group_of(Pooling *pooling, const char *strategy, int64_t workers) {
    uint32_t name, id;
    if (!intern(&pooling->arena, &pooling->strategies, str(strategy), &name)) return NULL;
    int64_t key[] = {name, workers};
    if (!intern(&pooling->arena, &pooling->keys, KEY_OF(key), &id) || !vec_cover(&pooling->arena, &pooling->groups, id))
        return NULL;
    PooledJobs *group = &pooling->groups.items[id];
    if (!group->strategy)
        *group = (PooledJobs){.strategy = text_copy(&pooling->arena, str(strategy)), .workers = workers};
    return group->strategy ? group : NULL;
}

static bool add_moments(Arena *arena, PooledJobs *group, const Data *data, bool is_utilization) {
    for (size_t i = 0; i < data->count; i++) {
        Datum datum = data->items[i];
        uint32_t row = int_map_get(&group->times, datum.time);
        if (row == NO_ROW) row = (uint32_t)group->moments.count;
        TRY(int_map_put(arena, &group->times, datum.time, row) && vec_cover(arena, &group->moments, row));
        GpuSample *moment = &group->moments.items[row];
        moment->points++;
        if (!is_utilization || isnan(datum.value)) continue;
        moment->utilization_sum += datum.value;
        moment->utilization_count++;
    }
    return true;
}

static bool add_metrics(Pooling *pooling, const RunData *data) {
    const char *strategy;
    int64_t workers;
    if (!point_of(data, &strategy, &workers)) return true;
    PooledJobs *group = group_of(pooling, strategy, workers);
    TRY(group);
    const Data *epochs = &data->metrics[METRIC_EPOCH_TIME], *power = &data->metrics[METRIC_POWER];
    for (size_t i = 0; i < epochs->count; i++) {
        if (isnan(epochs->items[i].value)) continue;
        group->epoch_sum += epochs->items[i].value;
        group->epoch_count++;
    }
    double interval = parse_real(str(data->params[PARAM_INTERVAL]));
    for (size_t i = 0; i < power->count; i++)
        if (!isnan(power->items[i].value)) group->joules += power->items[i].value * interval;
    group->has_power |= power->count > 0;
    return add_moments(&pooling->arena, group, power, false) &&
           add_moments(&pooling->arena, group, &data->metrics[METRIC_UTILIZATION], true);
}

// A table belongs to the group that its own columns name.
static bool add_profile(Pooling *pooling, Arena *scratch, const RunData *data) {
    ProfileTable table;
    Error cause = {0};
    if (!data->has_profile) return true;
    if (!parse_profile_table(scratch, buffer_str(&data->profile), &table, &cause)) return cause.message[0] != '\0';
    if (!table.strategy) return true;
    PooledJobs *group = group_of(pooling, table.strategy, table.workers);
    TRY(group);
    add_split(&group->profile, table.as_itwinai);
    return group->has_profile = true;
}

// Each timestamp weighs as much as it has points, of power too: an effect of how itwinai joins its tables.
static double utilization_of(const PooledJobs *group) {
    double sum = 0, weight = 0;
    for (size_t i = 0; i < group->moments.count; i++) {
        GpuSample moment = group->moments.items[i];
        if (moment.utilization_count == 0) continue;
        sum += moment.points * moment.utilization_sum / moment.utilization_count;
        weight += moment.points;
    }
    return weight > 0 ? sum / weight : NAN;
}

static bool add_row(Table *table, const PooledJobs *group) {
    double computation = group->has_profile ? group->profile.computation * MICROSECOND_S : NAN;
    return table_add(table, word(group->strategy), integer(group->workers),
                     real(group->epoch_count > 0 ? group->epoch_sum / group->epoch_count : NAN), NO_VALUE,
                     real(group->has_power ? group->joules / HOUR_S : NAN), real(utilization_of(group)),
                     real(computation / (group->profile.total * MICROSECOND_S + TINY_S)),
                     real(computation / (computation + group->profile.communication * MICROSECOND_S + TINY_S)));
}

static void add_speedups(Table *table) {
    double baseline = NAN;
    for (size_t row = 0; row < table->row_count; row++) {
        double time = table_real(table, row, EPOCH_TIME);
        bool is_new = row && !str_equal(table_text(table, row, STRATEGY), table_text(table, row - 1, STRATEGY));
        if (is_new || isnan(baseline)) baseline = time;
        table_set_number(table, row, SPEEDUP, real(baseline / time));
    }
}

bool work_out_as_itwinai(const WorkerRuns *workers, Table *table) {
    Pooling pooling = {0};
    bool done = true;
    table_init(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < workers->count && done; i++) {
        const WorkerRun *worker = &workers->items[i];
        Arena scratch = {0};
        RunData data = {0};
        // itwinai looks only at children.
        done = worker->run == worker->job || (worker->run->load(&scratch, worker->run, &data) &&
                                              add_metrics(&pooling, &data) && add_profile(&pooling, &scratch, &data));
        arena_free(&scratch);
    }
    for (size_t i = 0; i < pooling.groups.count && done; i++) done = add_row(table, &pooling.groups.items[i]);
    arena_free(&pooling.arena);
    TRY(done && table_sort(table, "strategy workers"));
    add_speedups(table);
    return true;
}
