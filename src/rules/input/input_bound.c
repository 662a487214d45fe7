#include "rules/core/findings.h"
#include "rules/input/loader.h"

static void advise_cheaper_batches(RuleContext *context, const Hotspot *hotspot, double making, const char *reason,
                                   Finding *finding) {
    double fraction = isnan(hotspot->time) ? 1 : hotspot->time / making;
    finding->action =
        text_format(context->arena, "Take %s out of the loop: do that work once, and save or cache its results",
                    name_or(hotspot, "that work"));
    finding->reason = reason;
    finding->speedup = predict_removal(context, CAUSE_INPUT, fraction);
}

static const char *describe_workers(RuleContext *context, const Loader *loader, int workers) {
    bool needs_shards = loader->is_iterable && workers > 1 && !(loader->workers > 1);
    size_t epochs = 0;
    EACH_ROW(row, whole(context, "epochs")) epochs += row_integer(row, "rank") == loader->rank->rank;
    bool should_persist = workers && epochs > 2 && !loader->has_workers;
    const char *prefix = framework_of(context) == FRAMEWORK_TRANSFORMERS ? "dataloader_" : "";
    return text_format(context->arena, "Set %snum_workers=%d%s%s%s%s", prefix, workers, should_persist ? " and " : "",
                       should_persist ? prefix : "", should_persist ? "persistent_workers=True" : "",
                       needs_shards ? ", and shard the dataset by get_worker_info() or each worker repeats all of it"
                                    : "");
}

static const char *explain_workers(RuleContext *context, const Loader *loader, int workers) {
    double idle_cores = loader->cores - (loader->other_cpu + loader->cpu) / loader->rank->steady_loop;
    if (workers == 0) return "batches this small cost more to pass between processes than to make";
    if (isnan(idle_cores)) return "batches are made in the training process; this assumes a free core for each worker";
    if (loader->cpu < loader->making / 2) return "making a batch mostly waits, as for I/O, so workers need few cores";
    return text_format(context->arena, "making a batch is %sCPU-bound and %.1f of %.3g cores are idle",
                       loader->is_sampled ? "" : "taken to be ", fmax(idle_cores, 0), loader->cores);
}

static void advise_workers(RuleContext *context, const Loader *loader, const Hotspot *hotspot, Finding *finding) {
    if (!(loader->making > 0)) {
        finding->action = "Raise num_workers";
        finding->reason = "the workers make batches more slowly than the loop uses them; a trace does not show them, "
                          "so this assumes free cores";
        finding->speedup = predict(context, CAUSE_INPUT, 0.8, 0.3, 1);
        return;
    }
    int workers = choose_workers(loader);
    double after = replay_loop(loader, workers), fraction = (loader->wait + loader->rest - after) / loader->wait;
    bool is_change = workers > loader->workers || (workers == 0 && loader->has_workers) || isnan(loader->workers);
    // Where workers would fight the loop for its cores, a small gain is as likely to be none.
    double gain = speedup_without(context, CAUSE_INPUT, fraction);
    if (!is_change || gain < LEAST_SPEEDUP || (gain < 1.2 && fraction < 1.0 / 3)) {
        const char *reason = isnan(loader->cores) || loader->cpu < loader->making / 2 || workers == 0
                                 ? "more workers would gain little"
                                 : "there are no idle cores for more workers";
        advise_cheaper_batches(context, hotspot, loader->making, reason, finding);
        return;
    }
    // Workers then compete with the thread that launches, on cores that a trace does not show.
    if (has_device(context) && isnan(loader->cores)) fraction *= 0.8;
    finding->action = describe_workers(context, loader, workers);
    finding->reason = explain_workers(context, loader, workers);
    finding->speedup = predict(context, CAUSE_INPUT, fraction, 0.6 * fraction, 1);
    finding->speedup.basis = GAIN_REPLAYED;
    double most = speedup_without(context, CAUSE_INPUT, hotspot->time / loader->making);
    if (finding->reason && most > 1.25 * finding->speedup.likely)
        finding->reason = text_format(context->arena, "%s; preprocessing the data once instead would give up to %.1fx",
                                      finding->reason, most);
    double floor = workers ? fmax(loader->making / workers, loader->cpu / loader->cores) : loader->making;
    finding->speedup.ceiling = loader->rank->steady_loop / floor;
    add_evidence(context, finding, "suggested_workers", integer(workers));
}

static bool check(RuleContext *context) {
    CauseCost cost = cost_of_cause(context, CAUSE_INPUT);
    if (!is_worth_a_look(context, cost.steady_share)) return true;
    const RankBudget *rank = cost.worst;
    Row input = row_of_rank(steady(context, "input"), rank->rank);
    Loader loader;
    Hotspot hotspot;
    TRY(describe_loader(context, rank, &loader));
    // Other rules know better what to do about these.
    if (suffers_restarts(&loader) || row_exists(row_of_rank(whole(context, "pipeline"), rank->rank))) return true;
    TRY(locate(context, rank->rank, CAUSE_INPUT, loader.has_workers, &hotspot));
    if (loader.has_workers && !hotspot.location.file) TRY(locate(context, rank->rank, CAUSE_INPUT, false, &hotspot));
    Finding finding = describe_cost(context, CAUSE_INPUT, &cost, "waits for data");
    finding.location = hotspot.location;
    add_evidence(context, &finding, "batches", row_value(input, "batches"));
    add_evidence(context, &finding, "num_workers", row_value(input, "workers"));
    add_evidence(context, &finding, "usable_cores", real(loader.cores));
    add_evidence(context, &finding, "cpu_share", loader.is_sampled ? real(loader.cpu / loader.making) : NO_VALUE);
    bool is_data_loader = !isnan(row_real(input, "has_workers"));
    if (is_data_loader && row_real(input, "fetch_ns") > loader.wait / 2) {
        advise_workers(context, &loader, &hotspot, &finding);
    } else if (hotspot.location.file || !(loader.batches > 0)) {
        advise_cheaper_batches(context, &hotspot, loader.wait,
                               "the loop makes each batch itself, so making them in the background would also help",
                               &finding);
    } else {
        // Made beside the rest of the step, a batch costs only what it takes beyond that.
        finding.action = framework_of(context) == FRAMEWORK_KERAS || framework_of(context) == FRAMEWORK_TENSORFLOW
                             ? "End the dataset with prefetch(tf.data.AUTOTUNE), and give map() num_parallel_calls"
                             : "Make the next batch in the background while the step runs";
        finding.reason = "nothing trains while a batch is made; this assumes a free core for it";
        finding.speedup = predict_removal(context, CAUSE_INPUT, fmin(loader.rest / loader.wait, 1));
    }
    return conclude(context, cost.steady_share, finding);
}

const Rule input_bound_rule = {.name = "input_bound",
                               .help = "the loop waits for its next batch",
                               .view = "input",
                               .whole_views = "pipeline epochs",
                               .steady_views = "input hotspots",
                               .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                               .check = check};
