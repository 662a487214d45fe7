#include "base/clock.h"
#include "rules/stage_advice.h"

// What taking a batch from a worker costs the loop, in messages and shared memory.
#define HANDOVER_NS (300.0 * MICROSECOND)

enum { MOST_WORKERS = 32 };

// One rank's steady loop, in nanoseconds.
typedef struct {
    double wait, rest;  // the loop's input time, and all else but waiting for other ranks
    double making, cpu; // making the batches one after another, and the part of it on the CPU
    double other_cpu;   // the rest of the training process
    double handover;
    double workers, cores, threads; // NAN when unknown
} Pipeline;

static double figure(const Case *facts, const RankBudget *rank, const char *column) {
    return rank_figure(facts, STEADY_INPUT, rank->rank, column);
}

// Ranks on one host share its cores.
static double cores_of(const Case *facts, int64_t rank) {
    const Table *captures = &facts->tables[ALL_CAPTURES];
    size_t rank_at = table_column(captures, "rank"), host_at = table_column(captures, "host");
    size_t cores_at = table_column(captures, "usable_cores"), number_at = table_column(captures, "capture");
    Str host = {0};
    for (size_t row = 0; row < captures->row_count; row++)
        if (table_integer(captures, row, rank_at) == rank) host = table_text(captures, row, host_at);
    double own = rank_figure(facts, ALL_CAPTURES, rank, "usable_cores"), neighbours = 0, of_host = 0;
    for (size_t row = 0; row < captures->row_count; row++) {
        if (!str_equal(table_text(captures, row, host_at), host)) continue;
        neighbours += table_integer(captures, row, number_at) == 0;
        if (table_integer(captures, row, rank_at) == UNKNOWN)
            of_host = fmax(of_host, table_real(captures, row, cores_at));
    }
    return of_host > 0 ? fmin(own, of_host / fmax(neighbours, 1)) : own;
}

static Pipeline describe_pipeline(const Case *facts, const RankBudget *rank) {
    bool has_workers = figure(facts, rank, "has_workers") > 0;
    double batches = figure(facts, rank, "batches");
    Pipeline pipeline = {.wait = rank->steady[CAUSE_INPUT],
                         .rest = rank->steady_loop - rank->steady[CAUSE_INPUT] - rank->steady[CAUSE_STRAGGLER],
                         .making = figure(facts, rank, "fetch_ns"),
                         .cpu = figure(facts, rank, "cpu_ns"),
                         .handover = batches * HANDOVER_NS,
                         .workers = figure(facts, rank, "workers"),
                         .cores = cores_of(facts, rank->rank),
                         .threads = figure(facts, rank, "compute_threads")};
    if (has_workers) {
        // Workers run ahead of the loop, so count what its own batches cost.
        double scale = batches / figure(facts, rank, "worker_batches");
        pipeline.cpu = figure(facts, rank, "worker_cpu_ns") * scale;
        // Time that workers spent waiting for a core is no part of a batch's cost.
        pipeline.making = fmin(figure(facts, rank, "worker_ns") * scale,
                               pipeline.cpu + figure(facts, rank, "worker_blocked_ns") * scale);
    }
    if (isnan(pipeline.cpu)) pipeline.cpu = pipeline.making;
    double measured = figure(facts, rank, "process_cpu_ns") - (has_workers ? 0 : pipeline.cpu);
    pipeline.other_cpu =
        isnan(measured) ? pipeline.rest : fmin(fmax(measured, 0), pipeline.rest * fmax(pipeline.threads, 1));
    return pipeline;
}

// The loop is as slow as the slowest of the training thread, the workers, and the cores that they share.
static double loop_with(const Pipeline *pipeline, int workers) {
    double on_cores = (pipeline->cpu + pipeline->other_cpu + 2 * pipeline->handover) / pipeline->cores;
    return fmax(fmax(pipeline->rest + pipeline->handover, (pipeline->making + pipeline->handover) / workers), on_cores);
}

// The fewest that come close to the best, and one spare for uneven batches if there is a core for it.
static int choose_workers(const Pipeline *pipeline) {
    int workers = 1;
    while (workers < MOST_WORKERS && loop_with(pipeline, workers) > 1.03 * loop_with(pipeline, MOST_WORKERS)) workers++;
    bool is_tight = workers == 1 || pipeline->making / workers > 0.7 * loop_with(pipeline, workers);
    bool has_room = !((workers + 1) * pipeline->cpu / pipeline->making > pipeline->cores - 1);
    return workers + (is_tight && has_room && workers < MOST_WORKERS);
}

static void advise_cheaper_batches(Case *facts, const Stake *stake, const Hotspot *hotspot, double making,
                                   const char *reason, Finding *finding) {
    double fraction =
        isnan(hotspot->time) ? 1 : hotspot->time / (isnan(making) ? stake->worst->steady[CAUSE_INPUT] : making);
    finding->action = text_format(
        facts->arena, "Take %s out of the loop, by preparing the data beforehand",
        hotspot->location.function && hotspot->location.function[0] != '<' ? hotspot->location.function : "that work");
    finding->reason = reason;
    finding->speedup = predict(facts, CAUSE_INPUT, fraction, fraction / 2, 1);
}

static void advise_workers(Case *facts, const Stake *stake, const Hotspot *hotspot, Finding *finding) {
    Pipeline pipeline = describe_pipeline(facts, stake->worst);
    if (isnan(pipeline.making)) {
        finding->action = "Raise num_workers";
        finding->reason = "the workers make batches more slowly than the loop uses them; a trace does not show them, "
                          "so this assumes free cores";
        finding->speedup = predict(facts, CAUSE_INPUT, 0.8, 0.3, 1);
        return;
    }
    int workers = choose_workers(&pipeline);
    double fraction = (pipeline.wait + pipeline.rest - loop_with(&pipeline, workers)) / pipeline.wait;
    if (workers <= pipeline.workers || speedup_without(facts, CAUSE_INPUT, fmax(fraction, 0)) < LEAST_SPEEDUP) {
        bool is_tiny = pipeline.making < 2 * pipeline.handover;
        advise_cheaper_batches(facts, stake, hotspot, pipeline.making,
                               is_tiny ? "batches this small cost as much to pass between processes as to make; index "
                                         "tensors directly, or use larger batches"
                               : isnan(pipeline.cores) || pipeline.cpu < pipeline.making / 2
                                   ? "more workers would gain little"
                                   : "there are no idle cores for more workers",
                               finding);
        return;
    }
    bool needs_shards = figure(facts, stake->worst, "iterable") > 0 && workers > 1 && !(pipeline.workers > 1);
    double idle_cores = pipeline.cores - (pipeline.other_cpu + pipeline.cpu) / stake->worst->steady_loop;
    finding->action = text_format(
        facts->arena, "Set num_workers=%d%s", workers,
        needs_shards ? ", and shard the dataset by get_worker_info() or each worker repeats all of it" : "");
    if (isnan(idle_cores))
        finding->reason = "batches are made in the training process; this assumes a free core for each worker";
    else if (pipeline.cpu < pipeline.making / 2)
        finding->reason = "making a batch mostly waits, as for I/O, so workers need few cores";
    else
        finding->reason = text_format(facts->arena, "making a batch is CPU-bound and %.1f of %.3g cores are idle",
                                      fmax(idle_cores, 0), pipeline.cores);
    finding->speedup = predict(facts, CAUSE_INPUT, fraction, 0.6 * fraction, 1);
}

static bool check(Case *facts) {
    Stake stake = stake_of(facts, CAUSE_INPUT);
    const RankBudget *rank = stake.worst;
    if (rank->steady[CAUSE_INPUT] <= 0) return true;
    bool has_workers = figure(facts, rank, "has_workers") > 0;
    Hotspot hotspot;
    TRY(locate(facts, rank->rank, CAUSE_INPUT, has_workers, &hotspot));
    if (has_workers && !hotspot.location.file) TRY(locate(facts, rank->rank, CAUSE_INPUT, false, &hotspot));
    double batches = figure(facts, rank, "batches"), restart = figure(facts, rank, "restart_ns"),
           workers = figure(facts, rank, "workers");
    Finding finding = {.rule = "input_bound",
                       .cause = cause_name(CAUSE_INPUT),
                       .summary = describe_stake(facts, &stake, "waits for data"),
                       .location = hotspot.location,
                       .rank = stake.culprit,
                       .evidence = {{"share", real(stake.share)},
                                    {"steady_share", real(stake.steady_share)},
                                    {"batches", integer((int64_t)batches)},
                                    {"num_workers", isnan(workers) ? NO_VALUE : integer((int64_t)workers)},
                                    {"usable_cores", real(cores_of(facts, rank->rank))}}};
    if (!(figure(facts, rank, "fetch_ns") > rank->steady[CAUSE_INPUT] / 2)) {
        advise_cheaper_batches(facts, &stake, &hotspot, NAN,
                               "the loop makes each batch itself, so a DataLoader with workers would also help",
                               &finding);
    } else if (isnan(figure(facts, rank, "has_workers"))) {
        // It is no DataLoader. Made beside the rest of the step, a batch costs only what it takes beyond that.
        double fraction = fmin(rank->steady_loop / rank->steady[CAUSE_INPUT] - 1, 1);
        finding.action = "Make the next batch in the background while the step runs";
        finding.reason = "nothing trains while a batch is made; this assumes a free core for it";
        finding.speedup = predict(facts, CAUSE_INPUT, fraction, fraction / 2, 1);
    } else if (has_workers && restart > rank->steady[CAUSE_INPUT] / 2) {
        double fraction = restart / rank->steady[CAUSE_INPUT];
        finding.action = "Set persistent_workers=True";
        finding.reason =
            "most of the wait is at the start and the end of each epoch, when workers are started and stopped";
        finding.speedup = predict(facts, CAUSE_INPUT, 0.8 * fraction, 0.2 * fraction, fraction);
    } else {
        advise_workers(facts, &stake, &hotspot, &finding);
    }
    return finding.summary && advise_stage(facts, rank, &finding) && conclude(facts, stake.steady_share, finding);
}

const Rule input_bound_rule = {.name = "input_bound",
                               .help = "the loop waits for its next batch",
                               .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                               .check = check};
