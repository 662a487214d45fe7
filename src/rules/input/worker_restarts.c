#include "rules/core/findings.h"
#include "rules/input/loader.h"

static bool check(Case *facts) {
    Stake stake = stake_of(facts, CAUSE_INPUT);
    if (!is_worth_a_look(facts, stake.steady_share)) return true;
    Loader loader;
    TRY(describe_loader(facts, stake.worst, &loader));
    if (!suffers_restarts(&loader)) return true;
    // Workers that stay still make an epoch's first batch while the loop waits. The replay has that.
    int workers = (int)fmin(loader.workers, MOST_WORKERS);
    double most = loader.restart / loader.wait, fraction = 0.8 * most;
    if (loader.making > 0)
        fraction = fmin((loader.wait + loader.rest - replay_loop(&loader, workers)) / loader.wait, 1);
    Hotspot hotspot;
    TRY(locate(facts, stake.worst->rank, CAUSE_INPUT, false, &hotspot));
    Finding finding =
        state_stake(facts, CAUSE_INPUT, &stake, "waits for data, much of it at the start and the end of each epoch");
    finding.location = hotspot.location;
    finding.action = framework_of(facts) == FRAMEWORK_TRANSFORMERS ? "Set dataloader_persistent_workers=True"
                                                                   : "Set persistent_workers=True";
    finding.reason = text_format(facts->arena, "the loader starts and stops its %d worker%s for each epoch", workers,
                                 workers == 1 ? "" : "s");
    finding.speedup = predict(facts, CAUSE_INPUT, fraction, fraction / 2, 1);
    if (loader.making > 0) finding.speedup.basis = GAIN_REPLAYED;
    add_evidence(facts, &finding, "restart_ns", integer(llround(loader.restart)));
    add_evidence(facts, &finding, "num_workers", integer(workers));
    return conclude(facts, stake.steady_share, finding);
}

const Rule worker_restarts_rule = {.name = "worker_restarts",
                                   .help = "the loader's workers are started again for each epoch",
                                   .view = "input",
                                   .steady_views = "input hotspots",
                                   .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                                   .check = check};
