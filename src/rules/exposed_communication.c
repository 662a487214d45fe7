#include "rules/device.h"

enum { HOST_SHARE = 2 };

typedef struct {
    const char *kinds, *action, *reason;
    bool changes_numerics;
} Remedy;

// The first also serves for a collective of unknown kind.
static const Remedy remedies[] = {
    {"all_reduce", "Reduce half as often or half as much: accumulate under no_sync(), or compress gradients to 16 bits",
     "the backward pass is too short to hide the reduction, or it is made after the pass", true},
    {"all_gather reduce_scatter", "Prefetch the next layer's shards, or shard within a node only (HYBRID_SHARD)",
     "each layer waits for its parameters"},
    {"all_to_all send recv send_recv", "Split the batch, so that one part computes while another is exchanged",
     "the next operator needs the result"},
    {"barrier broadcast", "Take barriers and broadcasts out of the step, as with broadcast_buffers=False",
     "the gradients' reduction already keeps the ranks together"}};

static const Remedy *choose_remedy(const Case *facts, int64_t rank, double *bandwidth) {
    double times[COUNT_OF(remedies)] = {0}, moved[COUNT_OF(remedies)] = {0}, rated[COUNT_OF(remedies)] = {0};
    size_t longest = 0;
    const Table *collectives = facts->views->first_rows(facts->views, "collectives", rank);
    EACH_ROW(row, collectives) {
        double time = fmax(row_real(row, "duration_ns") - fmax(row_real(row, "wait_ns"), 0), 0);
        for (size_t i = 0; i < COUNT_OF(remedies); i++) {
            if (!str_is_any(row_text(row, "kind"), remedies[i].kinds)) continue;
            times[i] += time;
            if (times[i] > times[longest]) longest = i;
            if (isnan(row_real(row, "bus_bandwidth"))) continue;
            moved[i] += row_real(row, "bus_bandwidth") * time;
            rated[i] += time;
        }
    }
    *bandwidth = moved[longest] / rated[longest];
    return &remedies[longest];
}

static bool check(Case *facts) {
    Stake stake = stake_of(facts, CAUSE_COMMUNICATION);
    if (!is_worth_a_look(facts, stake.steady_share) || was_warned_of(facts, cause_name(CAUSE_COMMUNICATION)))
        return true;
    Hotspot hotspot;
    TRY(locate(facts, stake.worst->rank, CAUSE_COMMUNICATION, false, &hotspot));
    double bandwidth;
    const Remedy *remedy = choose_remedy(facts, stake.worst->rank, &bandwidth);
    Finding finding = state_stake(facts, CAUSE_COMMUNICATION, &stake, "is collectives that nothing hides");
    finding.location = hotspot.location;
    finding.action = remedy->action;
    finding.reason = facts->report->lacks_ranks
                         ? "this may be waiting for a slower rank instead, which only all ranks' traces would show"
                         : remedy->reason;
    finding.changes_numerics = remedy->changes_numerics;
    finding.speedup = predict(facts, CAUSE_COMMUNICATION, 0.5, facts->report->lacks_ranks ? 0 : 0.25, 1);
    // Ranks that compute on the CPU reduce on the same cores, so nothing can hide it there.
    finding.is_symptom = !has_device(facts) && stake.steady_share < facts->parameters[HOST_SHARE];
    add_evidence(facts, &finding, "bus_bandwidth", real(bandwidth));
    return conclude_on_device(facts, stake.steady_share, finding);
}

const Rule exposed_communication_rule = {
    .name = "exposed_communication",
    .help = "collectives take time that no computing hides",
    .view = "collectives",
    .steady_views = "hotspots",
    .parameters = {SHARE_PARAMETERS(0.25, 0.1), {"host_share", 0.5, 0, 1, "with no device, warn only from this share"}},
    .check = check};
