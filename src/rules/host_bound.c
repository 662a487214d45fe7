#include "rules/argument.h"

// In a TensorFlow profile with no compiled function, the time between operators is eager execution's own.
static bool runs_eagerly(const Case *facts) {
    return framework_of(facts) == PLAIN_TENSORFLOW && !row_exists((Row){whole(facts, "programs"), 0}) &&
           row_integer((Row){whole(facts, "captures"), 0}, "whole_job") == 0;
}

static bool report_hotspot(Case *facts, Stake stake, const Hotspot *hotspot) {
    bool is_located = hotspot->location.file;
    double fraction = is_located ? fmin(hotspot->time / stake.worst->steady[CAUSE_HOST], 1) : 1;
    // The share in the summary is that of the function which it names.
    Stake own = {stake.worst, stake.culprit, fraction * stake.share, fraction * stake.steady_share};
    Finding finding = state_stake(facts, CAUSE_HOST, &own, "is spent in other code than training and data loading");
    finding.location = hotspot->location;
    finding.speedup = predict_removal(facts, CAUSE_HOST, fraction);
    finding.action =
        text_format(facts->arena, "Take %s out of the loop, or run it less often", name_or(hotspot, "that work"));
    finding.reason =
        !is_located ? "nothing trains meanwhile; `stepscope record` or with_stack=True shows which line it is"
        : hotspot->waiting > hotspot->time / 2 ? "it mostly waits, as for I/O, so a background thread could do it"
                                               : "nothing trains while it runs";
    if (!is_located && facts->report->initialization_ns != UNKNOWN)
        finding.reason = "nothing trains meanwhile; no line of your own was running, so see `stepscope show functions`";
    if (!is_located && runs_eagerly(facts)) {
        finding.action = "Wrap the training step in tf.function";
        finding.reason = "it runs eagerly, so Python dispatches each operator by itself";
    }
    add_evidence(facts, &finding, "host_share", real(stake.steady_share));
    // Small costs spread all over the loop leave nothing to take out.
    return conclude(facts, own.steady_share, finding);
}

static bool check(Case *facts) {
    Stake stake = stake_of(facts, CAUSE_HOST);
    // Only what comes round again can be told from the program's setting up.
    if (facts->report->steps < 2 || !is_worth_a_look(facts, stake.steady_share)) return true;
    Candidates candidates;
    Hotspot first, other;
    TRY(list_candidates(facts, stake.worst->rank, CAUSE_HOST, false, &candidates) &&
        choose_hotspot(facts->arena, &candidates, &first) && report_hotspot(facts, stake, &first));
    // Another function is a fault of its own if the first one's time cannot hold it.
    double time = stake.worst->steady[CAUSE_HOST], left = time - first.time;
    for (size_t i = 0; i < candidates.count; i++) {
        const Candidate *candidate = &candidates.items[i];
        if (candidate->self / time * stake.steady_share < facts->parameters[WARN_SHARE] ||
            candidate->self > 1.02 * left || str_is(candidate->function, first.location.function))
            continue;
        TRY(hotspot_of(facts->arena, candidate, candidate->self, &other) && report_hotspot(facts, stake, &other));
        left -= candidate->self;
    }
    return true;
}

const Rule host_bound_rule = {.name = "host_bound",
                              .help = "the loop runs code that is neither training nor data loading",
                              .view = "hotspots",
                              .steady_views = "hotspots",
                              .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                              .check = check};
