#include "rules/argument.h"

static bool check(Case *facts) {
    Stake stake = stake_of(facts, CAUSE_HOST);
    double time = stake.worst->steady[CAUSE_HOST];
    // Only what comes round again can be told from the program's setting up.
    if (facts->steps < 2 || time <= 0) return true;
    Hotspot hotspot;
    TRY(locate(facts, stake.worst->rank, CAUSE_HOST, false, &hotspot));
    const char *function = hotspot.location.function;
    double fraction = function ? fmin(hotspot.time / time, 1) : 1;
    Finding finding = {
        .rule = "host_bound",
        .cause = cause_name(CAUSE_HOST),
        .summary = describe_stake(facts, &stake, "is spent in other code than training and data loading"),
        .action = text_format(facts->arena, "Take %s out of the loop, or run it less often",
                              function && function[0] != '<' ? function : "that work"),
        .reason = !function ? "nothing trains meanwhile; `stepscope record` or with_stack=True shows which line it is"
                  : hotspot.waiting > hotspot.time / 2
                      ? "it mostly waits, as for I/O, so a background thread could do it"
                      : "nothing trains while it runs",
        .location = hotspot.location,
        .rank = stake.culprit,
        .speedup = predict(facts, CAUSE_HOST, fraction, fraction / 2, 1),
        .evidence = {{"share", real(stake.share)},
                     {"steady_share", real(stake.steady_share)},
                     {"located_share", function ? real(fraction * stake.steady_share) : NO_VALUE}}};
    // Small costs spread all over the loop leave nothing to take out.
    return conclude(facts, fraction * stake.steady_share, finding);
}

const Rule host_bound_rule = {.name = "host_bound",
                              .help = "the loop runs code that is neither training nor data loading",
                              .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                              .check = check};
