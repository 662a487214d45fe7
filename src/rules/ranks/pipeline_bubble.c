#include "rules/device/device.h"

#include <inttypes.h>

// A smaller excess over the mean stage is not worth moving a layer for.
#define LEAST_IMBALANCE 1.1

// The stages of a pipeline pass activations to each other with sends and receives, which other schemes hardly use.
static bool is_pipeline(const RuleContext *context) {
    double all = 0, between_two = 0;
    for (size_t i = 0; i < context->ranks.count; i += context->ranks.count / 2) {
        EACH_ROW(row, context->views->first_rows(context->views, "collectives", context->ranks.items[i].rank)) {
            double time = fmax(row_real(row, "duration_ns"), 0);
            all += time;
            if (str_is_any(row_text(row, "kind"), "send recv")) between_two += time;
        }
    }
    return between_two > all / 3;
}

static double working_share(const RankBudget *rank) { return rank->steady[CAUSE_COMPUTE] / rank->steady_loop; }

static bool check(RuleContext *context) {
    unsigned waits = CAUSE_BIT(CAUSE_COMMUNICATION) | CAUSE_BIT(CAUSE_STRAGGLER);
    double share = share_of_causes(context, waits), mean = 0;
    if (context->ranks.count < 2 || !is_worth_a_look(context, share) || !is_pipeline(context)) return true;
    const RankBudget *slowest = context->ranks.items;
    for (const RankBudget *rank = slowest; rank <= &vec_last(&context->ranks); rank++) {
        mean += working_share(rank) / (double)context->ranks.count;
        if (working_share(rank) > working_share(slowest)) slowest = rank;
    }
    double most = working_share(slowest), imbalance = most / mean;
    // Even the slowest stage waits while the pipeline fills and drains.
    double bubble =
        fmin((slowest->steady[CAUSE_COMMUNICATION] + slowest->steady[CAUSE_STRAGGLER]) / slowest->steady_loop, 0.99);
    Finding finding = {
        .cause = cause_name(CAUSE_COMMUNICATION),
        .summary = text_format(context->arena, "The stages of a pipeline wait for each other in %.0f%% of the %s",
                               100 * share, judged_span(context)),
        .action = "Split the batch into more micro-batches, or use an interleaved schedule",
        .reason = "each stage idles while the pipeline fills and drains; twice as many micro-batches "
                  "give the low end of the gain",
        .location.line = UNKNOWN,
        .rank = UNKNOWN,
        .speedup = {1 / (1 - bubble), 1 / (1 - bubble / 2), 1 / (1 - bubble), GAIN_BOUND},
        .evidence = {{"share", real(share)}, {"bubble_share", real(bubble)}, {"imbalance", real(imbalance)}}};
    if (imbalance >= LEAST_IMBALANCE) {
        double gain = 1 / (1 - (most - mean));
        finding.rank = slowest->rank;
        finding.action = text_format(
            context->arena, "Move layers from the stage of rank %" PRId64 " to the other stages", slowest->rank);
        finding.reason = text_format(context->arena,
                                     "it computes %.2g times as long as the mean stage, and sets the pace", imbalance);
        finding.speedup = (Speedup){gain, (1 + gain) / 2, gain, GAIN_BOUND};
    }
    finding.speedup.removed[CAUSE_COMMUNICATION] = finding.speedup.removed[CAUSE_STRAGGLER] =
        fmin((1 - 1 / finding.speedup.likely) / share, 1);
    return conclude(context, share, finding);
}

const Rule pipeline_bubble_rule = {.name = "pipeline_bubble",
                                   .help = "the stages of a pipeline-parallel job wait for each other",
                                   .view = "collectives",
                                   .parameters = {SHARE_PARAMETERS(0.15, 0.05)},
                                   .check = check};
