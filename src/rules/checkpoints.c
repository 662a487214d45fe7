#include "rules/argument.h"

static bool check(Case *facts) {
    static const char *const actions[FRAMEWORK_COUNT] = {
        [PLAIN_TORCH] = "Save less often, or in the background with torch.distributed.checkpoint.async_save",
        [LIGHTNING] = "Raise ModelCheckpoint's every_n_train_steps or every_n_epochs, or use AsyncCheckpointIO",
        [TRANSFORMERS] = "Raise save_steps, or set save_strategy=\"epoch\"",
        [KERAS] = "Raise ModelCheckpoint's save_freq, or set save_weights_only=True",
        [PLAIN_TENSORFLOW] = "Save less often, or with CheckpointOptions(enable_async=True)",
        [PLAIN_JAX] = "Save less often, or with Orbax's AsyncCheckpointer"};
    Stake stake = stake_of(facts, CAUSE_CHECKPOINT);
    if (facts->report->steps < 2 || !is_worth_a_look(facts, stake.steady_share)) return true;
    Hotspot hotspot;
    TRY(locate_chore(facts, stake.worst->rank, CAUSE_CHECKPOINT, &hotspot));
    Finding finding = state_stake(facts, CAUSE_CHECKPOINT, &stake, "is spent saving checkpoints");
    finding.location = hotspot.location;
    finding.action = actions[framework_of(facts)];
    finding.reason =
        "nothing trains while one is written; the gain is for saving next to never, and its low end for half as often";
    finding.speedup = predict_removal(facts, CAUSE_CHECKPOINT, 1);
    return conclude(facts, stake.steady_share, finding);
}

const Rule checkpoints_rule = {.name = "checkpoints",
                               .help = "checkpoints are saved too often for what each costs",
                               .view = "steps",
                               .steady_views = "hotspots",
                               .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                               .check = check};
