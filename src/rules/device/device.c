#include "rules/device/device.h"

#include "analyze/device/kernel_types.h"
#include "rules/core/readings.h"

// With less idling than this, work is always queued, and how far ahead the host could run does not show.
#define LEAST_IDLING 0.1
#define LEAST_KERNELS 4

double steady_loops(const Case *facts) {
    double time = 0;
    for (size_t i = 0; i < facts->ranks.count; i++) time += facts->ranks.items[i].steady_loop;
    return time;
}

double share_of_causes(const Case *facts, unsigned causes) {
    double time = 0;
    for (size_t i = 0; i < facts->ranks.count; i++)
        for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
            if (causes & CAUSE_BIT(cause)) time += facts->ranks.items[i].steady[cause];
    return time > 0 ? time / steady_loops(facts) : 0;
}

Cause largest_cause(const Case *facts, unsigned causes, Cause otherwise) {
    double most = 0.05;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        double share = share_of_causes(facts, causes & CAUSE_BIT(cause));
        if (share >= most) otherwise = cause;
        most = fmax(most, share);
    }
    return otherwise;
}

static double speedup_without_causes(const Case *facts, unsigned causes, double fraction,
                                     double fractions[CAUSE_COUNT]) {
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        fractions[cause] = causes & CAUSE_BIT(cause) ? fmin(fmax(fraction, 0), 1) : 0;
    return speedup_without_all(facts, fractions);
}

Speedup predict_for_causes(const Case *facts, unsigned causes, double likely, double low, double high) {
    Speedup speedup = {0};
    speedup.low = speedup_without_causes(facts, causes, fmin(low, likely), speedup.removed);
    speedup.high = speedup_without_causes(facts, causes, fmax(high, likely), speedup.removed);
    speedup.likely = speedup_without_causes(facts, causes, likely, speedup.removed);
    return speedup;
}

double share_in_syncs(const Case *facts, const char *column) {
    double time = 0;
    EACH_ROW(row, steady(facts, "syncs")) time += fmax(row_real(row, column), 0);
    return time / steady_loops(facts);
}

double launch_share(const Case *facts, Cause *hiding_in) {
    *hiding_in = CAUSE_LAUNCH;
    double traced = share_of_causes(facts, CAUSE_BIT(CAUSE_LAUNCH));
    if (traced > 0) return traced;
    if (strcmp(facts->report->basis, "device_events") != 0) return 0;
    *hiding_in = CAUSE_COMPUTE;
    // A GPU that never works is not the one that the events timed.
    double busy = highest_utilization(facts);
    return busy > 0 ? fmax(share_of_causes(facts, CAUSE_BIT(CAUSE_COMPUTE)) - busy, 0) : 0;
}

KernelTime weigh_kernels(const Case *facts, bool (*counts)(Row kernel)) {
    KernelTime time = {.heaviest = {whole(facts, "kernels"), SIZE_MAX}};
    EACH_ROW(row, time.heaviest.table) {
        double own = row_real(row, "total_ns");
        if (!(own > 0) || is_collective_kernel(row_text(row, "name"))) continue;
        time.all += own;
        if (!counts(row)) continue;
        time.counted += own;
        if (!row_exists(time.heaviest)) time.heaviest = row;
    }
    return time;
}

Speedup predict_faster_kernels(const Case *facts, double likely, double low, double high) {
    Cause hiding_in;
    double idling = share_of_causes(facts, HOST_IS_BEHIND & ~CAUSE_BIT(CAUSE_LAUNCH)) + launch_share(facts, &hiding_in);
    if (idling >= LEAST_IDLING) {
        // The host's own work stays, so the loop can lose no more than the host now waits.
        double waiting = share_in_syncs(facts, "_lead_ns");
        likely = fmin(likely, waiting / share_of_causes(facts, CAUSE_BIT(CAUSE_COMPUTE)));
    }
    return predict(facts, CAUSE_COMPUTE, likely, fmin(low, likely / 2), high);
}

bool shows_repeats(const Case *facts) {
    if (facts->report->steps >= 2) return true;
    double calls = 0, names = 0;
    EACH_ROW(row, whole(facts, "kernels")) {
        calls += row_real(row, "calls");
        names++;
    }
    return calls >= fmax(2 * names, LEAST_KERNELS);
}

bool conclude_on_device(Case *facts, double share, Finding finding) {
    if (facts->report->steps == 0 && !shows_repeats(facts)) return true;
    finding.is_symptom |= was_warned_of(facts, cause_name(CAUSE_STRAGGLER)) || finding.speedup.likely < LEAST_SPEEDUP;
    return conclude(facts, share, finding);
}
