#include "rules/prediction.h"

// Where collectives were not measured, a rank's waiting for the others is inside its compute.
static Cause cause_with_waiting(const Case *facts) {
    for (size_t i = 0; i < facts->ranks.count; i++)
        if (facts->ranks.items[i].whole[CAUSE_STRAGGLER] + facts->ranks.items[i].whole[CAUSE_COMMUNICATION] > 0)
            return CAUSE_STRAGGLER;
    return CAUSE_COMPUTE;
}

double speedup_without_all(const Case *facts, const double fractions[CAUSE_COUNT]) {
    // Waiting that every rank does comes from their taking turns to be last, and stays. The rest is slack.
    Cause waiting = cause_with_waiting(facts);
    double lasting = 1, after = 0;
    for (size_t i = 0; i < facts->ranks.count; i++)
        lasting = fmin(lasting, facts->ranks.items[i].steady[waiting] / facts->ranks.items[i].steady_loop);
    for (size_t i = 0; i < facts->ranks.count; i++) {
        const RankBudget *rank = &facts->ranks.items[i];
        double left = 1 - (rank->steady[waiting] / rank->steady_loop - lasting);
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
            left -=
                fmin(fractions[cause] * rank->steady[cause] / rank->steady_loop, rank->whole[cause] / rank->whole_loop);
        after = fmax(after, left);
    }
    return 1 / fmax(after, 0.01);
}

double speedup_without(const Case *facts, Cause cause, double fraction) {
    double fractions[CAUSE_COUNT] = {0};
    fractions[cause] = fmin(fmax(fraction, 0), 1);
    return speedup_without_all(facts, fractions);
}

Speedup predict(const Case *facts, Cause cause, double likely, double low, double high) {
    likely = fmin(fmax(likely, 0), 1);
    Speedup speedup = {.likely = speedup_without(facts, cause, likely),
                       .low = speedup_without(facts, cause, fmin(low, likely)),
                       .high = speedup_without(facts, cause, fmax(high, likely))};
    speedup.removed[cause] = likely;
    return speedup;
}

// Fixes in different functions take different time out. Others work on what the one before has left.
static double add_fraction(double before, double fraction, bool is_apart) {
    return is_apart ? fmin(before + fraction, 1) : 1 - (1 - before) * (1 - fraction);
}

Speedup combine_predictions(const Case *facts) {
    const Findings *findings = &facts->report->findings;
    double likely[CAUSE_COUNT] = {0}, low[CAUSE_COUNT] = {0}, high[CAUSE_COUNT] = {0}, ceiling = INFINITY;
    Speedup best = {1, 1, 1};
    size_t count = 0;
    for (size_t i = 0; i < findings->count; i++) {
        const Speedup *own = &findings->items[i].speedup;
        if (findings->items[i].severity == SEVERITY_INFO || findings->items[i].is_symptom || !(own->likely > 1) ||
            own->is_of_job)
            continue;
        count++;
        best = (Speedup){fmax(best.likely, own->likely), fmax(best.low, own->low), fmax(best.high, own->high)};
        if (own->ceiling > 0) ceiling = fmin(ceiling, own->ceiling);
        double gain = 1 - 1 / own->likely;
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
            bool is_apart = cause == CAUSE_HOST && findings->items[i].location.file;
            double removed = own->removed[cause];
            likely[cause] = add_fraction(likely[cause], removed, is_apart);
            low[cause] = add_fraction(low[cause], removed * (1 - 1 / own->low) / gain, is_apart);
            high[cause] = add_fraction(high[cause], fmin(removed * (1 - 1 / own->high) / gain, 1), is_apart);
        }
    }
    if (count < 2) return NO_SPEEDUP;
    // A finding that removes no cause of its own, as a straggler's, is another view of the same time.
    return (Speedup){fmax(best.likely, fmin(speedup_without_all(facts, likely), ceiling)),
                     fmax(best.low, fmin(speedup_without_all(facts, low), ceiling)),
                     fmax(best.high, speedup_without_all(facts, high))};
}
