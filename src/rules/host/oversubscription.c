#include "rules/core/findings.h"

static bool check(RuleContext *context) {
    CauseCost cost = cost_of_cause(context, CAUSE_COMPUTE);
    const RankBudget *rank = cost.worst;
    double cores = cores_of(context, rank->rank);
    if (isnan(cores) || has_device(context)) return true;
    Row input = row_of_rank(steady(context, "input"), rank->rank);
    double threads = row_real(input, "compute_threads");
    if (!(threads >= 1.5 * fmax(cores, 1))) return true;
    // Threads that take turns on a core hold each other up at the end of every operator, and the stepping thread
    // spends that time blocked or ready to run. With a core each it would be working.
    double working = 0, time = rank->steady[CAUSE_COMPUTE] + rank->steady[CAUSE_OPTIMIZER];
    EACH_ROW(row, steady(context, "hotspots")) {
        if (row_integer(row, "rank") == rank->rank &&
            (row_is(row, "cause", "compute") || row_is(row, "cause", "optimizer")))
            working += row_real(row, "self_ns") - row_real(row, "waiting_ns");
    }
    double lost = 0.5 * fmax(1 - working / time, 0), share = lost * time / rank->steady_loop;
    int enough = (int)fmax(floor(cores), 1);
    Finding finding = {
        .cause = cause_name(CAUSE_COMPUTE),
        .summary = text_format(context->arena, "The framework runs %.0f threads on only %.3g core%s", threads, cores,
                               cores == 1 ? "" : "s"),
        .action = runs_on_torch(context)
                      ? text_format(context->arena, "Set OMP_NUM_THREADS=%d, or call torch.set_num_threads(%d)", enough,
                                    enough)
                      : text_format(context->arena, "Set OMP_NUM_THREADS=%d", enough),
        .reason = "each operator waits for its slowest thread, and threads that share a core take turns",
        .rank = UNKNOWN,
        .speedup = predict(context, CAUSE_COMPUTE, lost, 0, 0.95),
        .evidence = {{"share", real(share)}, {"threads", integer(llround(threads))}, {"usable_cores", real(cores)}}};
    return conclude(context, share, finding);
}

const Rule oversubscription_rule = {.name = "oversubscription",
                                    .help = "the framework computes on more threads than the rank has cores",
                                    .view = "input",
                                    .steady_views = "input hotspots",
                                    .parameters = {SHARE_PARAMETERS(0.1, 0)},
                                    .check = check};
