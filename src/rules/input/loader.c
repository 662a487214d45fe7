#include "rules/input/loader.h"

#include "base/clock.h"
#include "rules/core/job_setup.h"

// What passing a batch between processes costs each of them, in messages and shared memory.
#define HANDOVER_NS (300.0 * MICROSECOND)
#define PARALLEL_CORES 1.3
enum { PREFETCH_FACTOR = 2, MOST_TURNS = 2000 };

// One batch: making it, and what the loop does before it asks for the next.
typedef struct LoaderTurn {
    double making, rest;
    bool starts_epoch;
} Turn;

static bool list_turns(const RuleContext *context, Loader *loader) {
    const Table *steps = context->views->first_rows(context->views, "steps", loader->rank->rank);
    double count = 0, epoch = NAN;
    Row row = row_of_rank(steady(context, "steps_by_length"), loader->rank->rank);
    for (; row_integer(row, "rank") == loader->rank->rank; row.index++)
        if (row_is(row, "mode", "train")) count += row_real(row, "steps");
    // A step that the selection cuts has a row, but is not counted there.
    count = fmax(count, 1);
    int per_step = (int)fmin(fmax(round(loader->batches / count), 1), MOST_TURNS);
    for (row = (Row){steps, 0}; row_exists(row) && loader->turns.count < MOST_TURNS; row.index++) {
        double wait = fmax(row_real(row, "input_ns"), 0);
        double rest = row_real(row, "duration_ns") - wait - fmax(row_real(row, "straggler_ns"), 0);
        if (!row_is(row, "mode", "train")) {
            if (loader->turns.count) vec_last(&loader->turns).rest += rest + wait;
            continue;
        }
        // With no workers, a step's wait is its own batches' cost, less what a device hid.
        double making =
            loader->has_workers ? loader->making / count : fmax(wait + (loader->making - loader->wait) / count, 0);
        for (int i = 0; i < per_step; i++)
            TRY(vec_push(context->arena, &loader->turns,
                         (Turn){making / per_step, rest / per_step, i == 0 && row_real(row, "epoch") > epoch}));
        epoch = row_real(row, "epoch");
    }
    // A trace with no steps has only its totals.
    Turn usual = {loader->making / loader->batches, loader->rest / loader->batches, false};
    for (size_t wanted = loader->turns.count ? 0 : MOST_TURNS / 10; wanted--;)
        TRY(vec_push(context->arena, &loader->turns, usual));
    return true;
}

bool describe_loader(const RuleContext *context, const RankBudget *rank, Loader *loader) {
    Row input = row_of_rank(steady(context, "input"), rank->rank);
    *loader = (Loader){
        .rank = rank,
        .batches = row_real(input, "batches"),
        .wait = rank->steady[CAUSE_INPUT],
        .rest = rank->steady_loop - rank->steady[CAUSE_INPUT] - rank->steady[CAUSE_STRAGGLER],
        .making = row_real(input, "fetch_ns"),
        // On a busy machine, waiting for a core is part of what computing costs, and is not like waiting for I/O.
        .cpu = row_real(input, "fetch_ns") - row_real(input, "blocked_ns"),
        .workers = row_real(input, "workers"),
        .cores = cores_of(context, rank->rank),
        .threads = row_real(input, "compute_threads"),
        .has_workers = row_real(input, "has_workers") > 0,
        .is_iterable = row_real(input, "iterable") > 0};
    if (loader->has_workers) {
        // Workers run ahead of the loop, so count what its own batches cost.
        double scale = loader->batches / row_real(input, "worker_batches");
        loader->cpu = row_real(input, "worker_cpu_ns") * scale;
        // Time that workers spent waiting for a core is no part of a batch's cost.
        loader->making =
            fmin(row_real(input, "worker_ns") * scale, loader->cpu + row_real(input, "worker_blocked_ns") * scale);
        loader->restart =
            row_real(input, "persistent") > 0 ? 0 : fmin(fmax(row_real(input, "restart_ns"), 0), loader->wait);
    }
    // What only a new worker pays goes with the restarts.
    double usual = row_real(input, "worker_median_ns") * loader->batches / loader->making;
    if (suffers_restarts(loader) && usual < 1) {
        loader->making *= usual;
        loader->cpu *= usual;
    }
    loader->is_sampled = !isnan(loader->cpu);
    if (!loader->is_sampled) loader->cpu = loader->making;
    double measured = row_real(input, "process_cpu_ns") - (loader->has_workers ? 0 : loader->cpu);
    loader->other_cpu =
        isnan(measured) ? loader->rest : fmin(fmax(measured, 0), loader->rest * fmax(loader->threads, 1));
    return !(loader->making > 0) || list_turns(context, loader);
}

typedef struct {
    const Loader *loader;
    size_t workers, taken;
    size_t epoch_end;          // no batch is begun from here on until the loop asks for it
    size_t next[MOST_WORKERS]; // the batch that each worker is on
    double done[MOST_WORKERS]; // how far it has come with it
    double resting;            // what the loop has left to do before it asks again
} LoaderReplay;

static bool is_working(const LoaderReplay *replay, size_t worker) {
    return replay->next[worker] < min_size(replay->epoch_end, replay->taken + PREFETCH_FACTOR * replay->workers);
}

static double cost_of(const LoaderReplay *replay, size_t worker) {
    return replay->loader->turns.items[replay->next[worker]].making + HANDOVER_NS;
}

// How fast work goes that is on the CPU for the fraction `busy` of its time, and then gets `share` of a core.
static double pace(double busy, double share) { return 1 / (busy / share + 1 - busy); }

// Runs on until a worker finishes a batch or the loop wants one, and returns how long that took.
static double advance(LoaderReplay *replay) {
    const Loader *loader = replay->loader;
    double busy = fmin(loader->cpu / loader->making, 1), threads = loader->other_cpu / loader->rest;
    double demand = replay->resting > 0 ? threads : 0;
    for (size_t i = 0; i < replay->workers; i++) demand += is_working(replay, i) ? busy : 0;
    double share = fmin(loader->cores / demand, 1), worker_pace = pace(busy, share);
    // Threads that share an operator wait for whichever of them has lost its core, so they lose twice over.
    double loop_pace = pace(fmin(threads, 1), threads > PARALLEL_CORES ? share * share : share);
    double time = replay->resting > 0 ? replay->resting / loop_pace : INFINITY;
    for (size_t i = 0; i < replay->workers; i++)
        if (is_working(replay, i)) time = fmin(time, (cost_of(replay, i) - replay->done[i]) / worker_pace);
    // What is within a nanosecond of its end has ended, so that rounding cannot keep it going.
    for (size_t i = 0; i < replay->workers; i++) {
        if (!is_working(replay, i) || (replay->done[i] += time * worker_pace) < cost_of(replay, i) - 1) continue;
        replay->next[i] += replay->workers;
        replay->done[i] = 0;
    }
    replay->resting = replay->resting - time * loop_pace > 1 ? replay->resting - time * loop_pace : 0;
    return time;
}

double replay_loop(const Loader *loader, int workers) {
    const Turn *turns = loader->turns.items;
    LoaderReplay replay = {.loader = loader, .workers = min_size((size_t)workers, MOST_WORKERS)};
    for (size_t i = 0; i < replay.workers; i++) replay.next[i] = i;
    double time = 0, recorded = 0;
    for (size_t i = 0; i < loader->turns.count; i++) {
        recorded += turns[i].making + turns[i].rest;
        if (workers == 0) continue;
        if (i == replay.epoch_end) do
                replay.epoch_end++;
            while (replay.epoch_end < loader->turns.count && !turns[replay.epoch_end].starts_epoch);
        // The very first batch is warm-up. In a trace of a few steps, its wait would pass for a part of each.
        for (size_t events = 0; replay.next[i % replay.workers] <= i && events <= (size_t)4 * MOST_WORKERS; events++)
            time += advance(&replay) * (i > 0);
        replay.taken++;
        replay.resting = turns[i].rest + HANDOVER_NS;
        for (size_t events = 0; replay.resting > 0 && events <= (size_t)4 * MOST_WORKERS; events++)
            time += advance(&replay);
    }
    double ratio = workers ? time / recorded : 1, serial = loader->making + loader->rest;
    // However short the recording, a long run is no faster than its workers or its cores.
    double floor = fmax(workers ? loader->making / workers : 0, (loader->cpu + loader->other_cpu) / loader->cores);
    return workers ? fmax(ratio * serial, floor) : serial;
}

int choose_workers(const Loader *loader) {
    double best = INFINITY, times[MOST_WORKERS / 2 + 1];
    // More than fill the cores can only take turns on them.
    int most = (int)fmin(ceil(0.95 * loader->cores * loader->making / loader->cpu), (int)COUNT_OF(times) - 1);
    most = most < 1 ? 1 : most;
    for (int workers = 0; workers <= most; workers++) best = fmin(best, times[workers] = replay_loop(loader, workers));
    int workers = 0;
    while (workers < most && times[workers] > 1.04 * best) workers++;
    bool is_tight = workers == 1 || (workers && loader->making / workers > 0.7 * times[workers]);
    bool has_room = !((workers + 1) * loader->cpu / loader->making > loader->cores - 1);
    return workers + (is_tight && has_room);
}
