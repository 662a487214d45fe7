#include "rules/core/findings.h"

#include "model/capture.h"

#include <inttypes.h>

#define MOST_DISTORTION 0.2

bool counts_in_budget(const Table *captures, int64_t rank) {
    if (!is_python_profile((uint32_t)row_integer(row_of_rank(captures, rank), "_shows"))) return true;
    bool has_steps = false;
    EACH_ROW(row, captures) {
        if (row_integer(row, "steps") <= 0) continue;
        if (row_integer(row, "rank") == rank) return true;
        has_steps = true;
    }
    return !has_steps;
}

// By how much of the loop the budget differs from that of the steady steps.
static double distortion(const Case *facts) {
    double steady_loop = 0, difference = 0;
    for (size_t i = 0; i < facts->ranks.count; i++) steady_loop += facts->ranks.items[i].steady_loop;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        double time = 0;
        for (size_t i = 0; i < facts->ranks.count; i++) time += facts->ranks.items[i].steady[cause];
        difference += fabs(time / steady_loop - (double)facts->report->budget[cause] / budget_total(facts->report));
    }
    return difference / 2;
}

bool collect_budgets(Case *facts) {
    const Table *captures = whole(facts, "captures");
    EACH_ROW(row, steady(facts, "budget")) {
        if (!counts_in_budget(captures, row_integer(row, "rank"))) continue;
        if (!facts->ranks.count || vec_last(&facts->ranks).rank != row_integer(row, "rank"))
            TRY(vec_push(facts->arena, &facts->ranks, (RankBudget){.rank = row_integer(row, "rank")}));
        vec_last(&facts->ranks).steady[cause_named(row_text(row, "cause"))] = row_real(row, "time_ns");
        vec_last(&facts->ranks).steady_loop += row_real(row, "time_ns");
    }
    size_t index = 0;
    EACH_ROW(row, facts->views->get(facts->views, "budget", UNPROFILED_STEPS)) {
        while (index < facts->ranks.count && facts->ranks.items[index].rank < row_integer(row, "rank")) index++;
        if (index == facts->ranks.count || facts->ranks.items[index].rank != row_integer(row, "rank")) continue;
        facts->ranks.items[index].whole[cause_named(row_text(row, "cause"))] = row_real(row, "time_ns");
        facts->ranks.items[index].whole_loop += row_real(row, "time_ns");
    }
    facts->judges_steady_part = distortion(facts) > MOST_DISTORTION;
    return true;
}

Stake stake_of(const Case *facts, Cause cause) {
    const RankBudget *worst = facts->ranks.items;
    RankBudget job = {0};
    for (const RankBudget *rank = worst; rank <= &vec_last(&facts->ranks); rank++) {
        if (rank->steady[cause] / rank->steady_loop > worst->steady[cause] / worst->steady_loop) worst = rank;
        job.steady[cause] += rank->steady[cause];
        job.steady_loop += rank->steady_loop;
    }
    double others = (job.steady[cause] - worst->steady[cause]) / (job.steady_loop - worst->steady_loop);
    bool stands_out = facts->ranks.count > 1 && worst->steady[cause] / worst->steady_loop > 2 * others;
    const RankBudget *subject = stands_out ? worst : &job;
    double steady_share = subject->steady[cause] / subject->steady_loop;
    double share = stands_out ? worst->whole[cause] / worst->whole_loop
                              : (double)facts->report->budget[cause] / budget_total(facts->report);
    return (Stake){.worst = worst,
                   .culprit = stands_out ? worst->rank : UNKNOWN,
                   .share = facts->judges_steady_part ? steady_share : share,
                   .steady_share = steady_share};
}

const char *judged_span(const Case *facts) {
    return facts->judges_steady_part ? "steady loop" : facts->report->steps ? "loop" : "capture";
}

Finding state_stake(Case *facts, Cause cause, const Stake *stake, const char *predicate) {
    const char *span = judged_span(facts);
    Finding finding = {.cause = cause_name(cause),
                       .rank = stake->culprit,
                       .location.line = UNKNOWN,
                       .speedup = NO_SPEEDUP,
                       .evidence = {{"share", real(stake->share)}, {"steady_share", real(stake->steady_share)}}};
    if (predicate && stake->culprit == UNKNOWN)
        finding.summary = text_format(facts->arena, "%.0f%% of the %s %s", 100 * stake->share, span, predicate);
    else if (predicate)
        finding.summary = text_format(facts->arena, "%.0f%% of rank %" PRId64 "'s %s %s", 100 * stake->share,
                                      stake->culprit, span, predicate);
    return finding;
}

Value kept_text(Case *facts, Str text) {
    const char *copy = text_copy(facts->arena, text);
    facts->lacks_memory |= !copy;
    return word(copy);
}

void add_evidence(Case *facts, Finding *finding, const char *name, Value value) {
    size_t count = 0;
    while (count < COUNT_OF(finding->evidence) && finding->evidence[count].name) count++;
    if (value.type == VALUE_TEXT) value = kept_text(facts, value.text);
    if (count < COUNT_OF(finding->evidence)) finding->evidence[count] = (Evidence){name, value};
}

bool add_finding(Case *facts, Finding finding) {
    TRY(finding.summary && finding.action && finding.reason && !facts->lacks_memory);
    finding.rule = facts->rule->name;
    if (!finding.view) finding.view = facts->rule->view;
    if (finding.speedup.likely < LEAST_MENTIONED_SPEEDUP && !facts->is_set_by_user) return true;
    if (finding.speedup.likely >= ALWAYS_WARNED_SPEEDUP && finding.severity == SEVERITY_INFO && !facts->is_relaxed)
        finding.severity = SEVERITY_WARNING;
    // A rank that is not here may be as slow, and then mending this one gains nothing.
    if (facts->report->lacks_ranks && finding.rank != UNKNOWN && !isnan(finding.speedup.low)) finding.speedup.low = 1;
    return vec_push(facts->arena, &facts->report->findings, finding);
}

bool conclude(Case *facts, double share, Finding finding) {
    bool is_warning = share >= facts->parameters[WARN_SHARE] && !(finding.speedup.high < LEAST_SPEEDUP);
    finding.severity = is_warning && !finding.is_symptom ? SEVERITY_WARNING : SEVERITY_INFO;
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        if (!strcmp(finding.cause, cause_name(cause))) facts->weighed |= 1u << cause;
    return !(is_warning || share >= facts->parameters[INFO_SHARE]) || add_finding(facts, finding);
}

bool was_told_by(const Case *facts, const char *rule) {
    const Findings *findings = &facts->report->findings;
    for (size_t i = 0; i < findings->count; i++)
        if (!strcmp(findings->items[i].rule, rule)) return true;
    return false;
}

bool was_warned_of(const Case *facts, const char *cause) {
    const Findings *findings = &facts->report->findings;
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].severity > SEVERITY_INFO && !strcmp(findings->items[i].cause, cause)) return true;
    return false;
}
