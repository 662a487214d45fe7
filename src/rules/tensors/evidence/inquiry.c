#include "rules/tensors/evidence/inquiry.h"

#include "rules/core/patterns.h"

enum { FEWEST_POINTS = 3, WARMUP_STEPS = 20, LONG_STRETCH = 200 };

static Certainty weigh(const Inquiry *inquiry, Certainty certainty) {
    if (certainty == NO_FAULT || certainty >= SURE) return certainty;
    if (certainty == INTENDED) return inquiry->is_chosen ? SURE : INTENDED;
    return inquiry->facts->is_set_by_user ? SURE : certainty == USUAL ? NO_FAULT : certainty;
}

bool charge(Inquiry *inquiry, Certainty certainty, const History *history, const Point *point, Finding finding) {
    certainty = weigh(inquiry, certainty);
    if (certainty == NO_FAULT || certainty < inquiry->certainty) return true;
    inquiry->charges = certainty == inquiry->certainty ? inquiry->charges + 1 : 1;
    if (inquiry->charges > 1) return true;
    inquiry->certainty = certainty;
    Finding *kept = &inquiry->finding;
    *kept = (Finding){.summary = finding.summary, .action = finding.action, .reason = finding.reason};
    if (history) add_evidence(inquiry->facts, kept, "tensor", word(history->name));
    if (history && history->role != TENSOR_LOSS)
        add_evidence(inquiry->facts, kept, "layer", text_or_null(str(history->layer)));
    if (point) add_evidence(inquiry->facts, kept, "step", integer(point->step));
    for (size_t i = 0; i < COUNT_OF(finding.evidence) && finding.evidence[i].name; i++)
        add_evidence(inquiry->facts, kept, finding.evidence[i].name, finding.evidence[i].value);
    return finding.summary != NULL;
}

static bool conclude_inquiry(Case *facts, const Inquiry *inquiry, bool is_of_one_rank) {
    Finding finding = inquiry->finding;
    if (inquiry->charges > 1)
        finding.summary = text_format(facts->arena, "%s (likewise %zu more tensor%s)", finding.summary,
                                      inquiry->charges - 1, inquiry->charges > 2 ? "s" : "");
    finding.cause = "numerics";
    finding.severity = inquiry->certainty == FATAL  ? SEVERITY_CRITICAL
                       : inquiry->certainty == SURE ? SEVERITY_WARNING
                                                    : SEVERITY_INFO;
    finding.rank = is_of_one_rank ? inquiry->rank->rank : UNKNOWN;
    finding.location.line = UNKNOWN;
    finding.speedup = NO_SPEEDUP;
    finding.changes_numerics = true;
    // The rules run from causes to their effects.
    finding.is_symptom = was_warned_of(facts, finding.cause);
    return add_finding(facts, finding);
}

static int64_t step_of(const Finding *finding) {
    for (size_t i = 0; i < COUNT_OF(finding->evidence) && finding->evidence[i].name; i++)
        if (!strcmp(finding->evidence[i].name, "step")) return finding->evidence[i].value.integer;
    return INT64_MAX;
}

bool inquire(Case *facts, bool (*judge)(Inquiry *inquiry)) {
    const RunTensors *run = facts->views->tensors(facts->views, NULL, &(Error){0});
    Inquiry gravest = {0};
    size_t equals = 0;
    for (size_t i = 0; run && i < run->count; i++) {
        Inquiry inquiry = {.facts = facts,
                           .arena = facts->arena,
                           .parameters = facts->parameters,
                           .rank = &run->items[i],
                           .is_running = facts->report->status == STATUS_RUNNING};
        TRY(judge(&inquiry));
        // A fault spreads from the rank that had it first.
        int order = inquiry.certainty != gravest.certainty ? COMPARE(inquiry.certainty, gravest.certainty)
                    : inquiry.certainty == FATAL ? COMPARE(step_of(&gravest.finding), step_of(&inquiry.finding))
                                                 : 0;
        if (order > 0) gravest = inquiry, equals = 0;
        equals += order >= 0;
    }
    return gravest.certainty == NO_FAULT ||
           conclude_inquiry(facts, &gravest, equals == 1 && run->items[0].rank != vec_last(run).rank);
}

static bool shares_collection(const History *history, Str names) {
    while (names.length)
        if (is_in_collections(str(history->collections), str_trim(str_take(&names, ',')))) return true;
    return false;
}

bool choose(Inquiry *inquiry, size_t collections_parameter, size_t pattern_parameter,
            bool (*by_default)(const History *history), Histories *chosen) {
    const char *const *texts = inquiry->facts->texts;
    const char *collections = collections_parameter == NO_PARAMETER ? NULL : texts[collections_parameter];
    const char *list = pattern_parameter == NO_PARAMETER ? NULL : texts[pattern_parameter];
    inquiry->is_chosen = collections || list;
    Patterns patterns;
    bool done = patterns_compile(&patterns, list, &(Error){0});
    EACH_HISTORY(history, inquiry->rank) {
        bool is_taken = inquiry->is_chosen
                            ? shares_collection(history, str(collections)) || patterns_match(&patterns, history->name)
                            : by_default(history);
        done = done && (!is_taken || vec_push(inquiry->arena, chosen, history));
    }
    patterns_free(&patterns);
    return done;
}

bool judge_chosen(Inquiry *inquiry, bool (*by_default)(const History *history),
                  bool (*judge)(Inquiry *inquiry, const History *history)) {
    Histories chosen = {0};
    TRY(choose(inquiry, COLLECTION_NAMES, TENSOR_REGEX, by_default, &chosen));
    for (size_t i = 0; i < chosen.count; i++) TRY(judge(inquiry, chosen.items[i]));
    return true;
}

Streak latest_streak(const Inquiry *inquiry, const History *history,
                     Testimony (*test)(const Inquiry *inquiry, const History *history, const Point *point)) {
    Streak streak = {0};
    EACH_POINT(point, history) {
        Testimony testimony = test(inquiry, history, point);
        if (testimony == FAILS) streak = (Streak){.total = streak.total + 1};
        if (testimony == HOLDS)
            streak = (Streak){streak.first ? streak.first : point, point, streak.count + 1, streak.total + 1};
    }
    return streak;
}

bool has_always_held(const History *history, const Streak *streak) {
    return streak->count && streak->count == streak->total &&
           history->points.items[0].step <= max_i64(vec_last(&history->points).step / 50, 1);
}

bool is_lasting(const Inquiry *inquiry, const Streak *streak) {
    TRY(streak->count >= FEWEST_POINTS);
    int64_t steps = add_capped(streak->last->step, -streak->first->step);
    return steps >= LONG_STRETCH ||
           (2 * streak->count >= streak->total && (!inquiry->is_running || steps >= WARMUP_STEPS));
}
