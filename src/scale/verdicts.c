// A few sentences for each strategy: whether adding workers pays, and why not.
#include "scale/scalability.h"

#include <inttypes.h>

#define GOOD_EFFICIENCY 0.7
// A smaller loss is not worth a word.
#define NOTABLE_LOSS 0.02
// Nor is a smaller gap between the efficiency with warm-up and without.
#define NOTABLE_WARMUP 0.1

static bool say_speedup(Arena *arena, Buffer *out, const Strategy *strategy) {
    const ScalingPoint *largest = strategy->largest;
    const char *kind = strategy->scaling == SCALING_STRONG ? "the total work stays the same"
                       : strategy->scaling == SCALING_WEAK ? "the work grows with the workers"
                                                           : "the work varies with the number of workers";
    return buffer_format(
        arena, out, "%s%" PRId64 " workers are %.2fx as fast as %" PRId64 ", an efficiency of %.1f%% (%s scaling: %s).",
        strategy->advises_by_steady ? "After warm-up, " : "", largest->workers, advised_speedup(strategy, largest),
        strategy->baseline->workers, 100 * advised_efficiency(strategy, largest), scaling_name(strategy->scaling),
        kind);
}

static bool say_limit(Arena *arena, Buffer *out, const Strategy *strategy) {
    const ScalingPoint *fastest = strategy->baseline, *efficient = strategy->baseline;
    bool has_fallen = false;
    for (const ScalingPoint *point = strategy->points; point < points_end(strategy); point++) {
        if (!point->is_sound) continue;
        if (advised_speedup(strategy, point) > advised_speedup(strategy, fastest)) fastest = point;
        has_fallen |= advised_efficiency(strategy, point) < GOOD_EFFICIENCY;
        if (!has_fallen) efficient = point;
    }
    if (fastest == strategy->baseline) return buffer_add(arena, out, STR(" Adding workers does not pay."));
    if (fastest != strategy->largest)
        TRY(buffer_format(arena, out, " More than %" PRId64 " make it slower.", fastest->workers));
    return !has_fallen || buffer_format(arena, out, " Efficiency is under %.0f%% beyond %" PRId64 " worker%s.",
                                        100 * GOOD_EFFICIENCY, efficient->workers, efficient->workers > 1 ? "s" : "");
}

static double advised_loss(const Strategy *strategy, Cause cause) {
    const ScalingPoint *largest = strategy->largest, *baseline = strategy->baseline;
    if (!strategy->advises_by_steady) return efficiency_lost(strategy, largest, cause);
    if (isnan(largest->step_seconds) || isnan(baseline->step_seconds)) return NAN;
    return largest->step_shares[cause] - largest->steady_efficiency * baseline->step_shares[cause];
}

static bool say_cause(Arena *arena, Buffer *out, const Strategy *strategy) {
    const ScalingPoint *largest = strategy->largest;
    Cause worst = 0;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (advised_loss(strategy, cause) > advised_loss(strategy, worst)) worst = cause;
    double lost = advised_loss(strategy, worst);
    if (!(lost >= NOTABLE_LOSS && 1 - advised_efficiency(strategy, largest) >= NOTABLE_LOSS)) return true;
    return buffer_format(arena, out, " The largest loss is to %s: %.0f percentage points of efficiency.",
                         cause_name(worst), 100 * lost);
}

static bool say_warmup(Arena *arena, Buffer *out, const Strategy *strategy) {
    double steady = strategy->largest->steady_efficiency;
    return !(fabs(steady - advised_efficiency(strategy, strategy->largest)) >= NOTABLE_WARMUP) ||
           buffer_format(arena, out, " That is with warm-up; without it, the efficiency is %.1f%%.", 100 * steady);
}

static bool say(Arena *arena, Buffer *out, const Strategy *strategy) {
    if (!strategy->baseline) return buffer_add(arena, out, STR("No job has a whole epoch or a steady step."));
    if (strategy->baseline == strategy->largest)
        return buffer_add(
            arena, out,
            STR("Only one size can be compared; run the job with another number of workers to see how it scales."));
    if (!strategy->baseline->is_sound)
        return buffer_add(arena, out,
                          STR("The job with the fewest workers recorded only warm-up, so the speed-ups are too high; "
                              "run it for longer."));
    return say_speedup(arena, out, strategy) && say_limit(arena, out, strategy) && say_cause(arena, out, strategy) &&
           say_warmup(arena, out, strategy);
}

bool add_verdicts(Scalability *result) {
    for (size_t i = 0; i < result->strategies.count; i++) {
        Buffer verdict = {0};
        TRY(say(&result->arena, &verdict, &result->strategies.items[i]) &&
            vec_push(&result->arena, &result->verdicts, verdict.items));
    }
    return true;
}
