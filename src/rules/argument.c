#include "rules/argument.h"

#include <inttypes.h>

static Cause cause_named(Str name) {
    Cause cause = 0;
    while (cause < CAUSE_HOST && !str_is(name, cause_name(cause))) cause++;
    return cause;
}

bool collect_budgets(Case *facts) {
    const Table *whole = &facts->tables[UNPROFILED_BUDGET], *steady = &facts->tables[STEADY_BUDGET];
    size_t rank = table_column(whole, "rank"), cause = table_column(whole, "cause"),
           time = table_column(whole, "time_ns");
    for (size_t row = 0; row < steady->row_count; row++) {
        if (!facts->ranks.count || vec_last(&facts->ranks).rank != table_integer(steady, row, rank))
            TRY(vec_push(facts->arena, &facts->ranks, (RankBudget){.rank = table_integer(steady, row, rank)}));
        vec_last(&facts->ranks).steady[cause_named(table_text(steady, row, cause))] = table_real(steady, row, time);
        vec_last(&facts->ranks).steady_loop += table_real(steady, row, time);
    }
    for (size_t row = 0, index = 0; row < whole->row_count; row++) {
        while (index < facts->ranks.count && facts->ranks.items[index].rank < table_integer(whole, row, rank)) index++;
        if (index == facts->ranks.count || facts->ranks.items[index].rank != table_integer(whole, row, rank)) continue;
        facts->ranks.items[index].whole[cause_named(table_text(whole, row, cause))] = table_real(whole, row, time);
        facts->ranks.items[index].whole_loop += table_real(whole, row, time);
    }
    return true;
}

double rank_figure(const Case *facts, RuleInput input, int64_t rank, const char *column) {
    const Table *table = &facts->tables[input];
    size_t rank_column = table_column(table, "rank");
    for (size_t row = 0; row < table->row_count; row++)
        if (table_integer(table, row, rank_column) == rank) return table_real(table, row, table_column(table, column));
    return NAN;
}

Stake stake_of(const Case *facts, Cause cause) {
    const RankBudget *worst = facts->ranks.items;
    RankBudget job = {0};
    for (const RankBudget *rank = worst; rank <= &vec_last(&facts->ranks); rank++) {
        if (rank->steady[cause] / rank->steady_loop > worst->steady[cause] / worst->steady_loop) worst = rank;
        job.whole[cause] += rank->whole[cause];
        job.steady[cause] += rank->steady[cause];
        job.whole_loop += rank->whole_loop;
        job.steady_loop += rank->steady_loop;
    }
    double others = (job.steady[cause] - worst->steady[cause]) / (job.steady_loop - worst->steady_loop);
    bool stands_out = facts->ranks.count > 1 && worst->steady[cause] / worst->steady_loop > 2 * others;
    const RankBudget *subject = stands_out ? worst : &job;
    return (Stake){.worst = worst,
                   .culprit = stands_out ? worst->rank : UNKNOWN,
                   .share = subject->whole[cause] / subject->whole_loop,
                   .steady_share = subject->steady[cause] / subject->steady_loop};
}

typedef struct {
    Str function, file;
    double self, total, waiting;
    int64_t line;
    double line_time;
} Candidate;

typedef VEC(Candidate) Candidates;

static bool list_candidates(const Case *facts, int64_t rank, Cause cause, bool in_workers, Candidates *candidates) {
    const Table *table = &facts->tables[STEADY_HOTSPOTS];
    enum { RANK, CAUSE, IN_WORKER, FUNCTION, FILE_NAME, LINE, SELF, TOTAL, WAITING };
    static const char *const names[] = {"rank", "cause",   "in_worker", "function",  "file",
                                        "line", "self_ns", "total_ns",  "waiting_ns"};
    size_t at[COUNT_OF(names)];
    for (size_t i = 0; i < COUNT_OF(names); i++) at[i] = table_column(table, names[i]);
    for (size_t row = 0; row < table->row_count; row++) {
        if (table_integer(table, row, at[RANK]) != rank ||
            !str_is(table_text(table, row, at[CAUSE]), cause_name(cause)) ||
            table_integer(table, row, at[IN_WORKER]) != in_workers)
            continue;
        Str function = table_text(table, row, at[FUNCTION]), file = table_text(table, row, at[FILE_NAME]);
        size_t index = 0;
        while (index < candidates->count && !(str_equal(candidates->items[index].function, function) &&
                                              str_equal(candidates->items[index].file, file)))
            index++;
        if (index == candidates->count)
            TRY(vec_push(facts->arena, candidates, (Candidate){.function = function, .file = file, .line = UNKNOWN}));
        Candidate *candidate = &candidates->items[index];
        double total = table_real(table, row, at[TOTAL]);
        candidate->self += table_real(table, row, at[SELF]);
        candidate->waiting += table_real(table, row, at[WAITING]);
        candidate->total += total;
        if (total > candidate->line_time) {
            candidate->line = table_integer(table, row, at[LINE]);
            candidate->line_time = total;
        }
    }
    return true;
}

// The function with most time of its own holds the time, if that is much of it. Where the time is spread over
// helpers, their caller does, unless that is the loop itself, which holds all of it and says nothing.
static const Candidate *choose(const Candidates *candidates, double *all) {
    const Candidate *busiest = candidates->items, *holder = NULL;
    *all = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        *all += candidates->items[i].self;
        if (candidates->items[i].self > busiest->self) busiest = &candidates->items[i];
    }
    if (busiest->self >= 0.4 * *all) return busiest;
    for (size_t i = 0; i < candidates->count; i++) {
        const Candidate *candidate = &candidates->items[i];
        if (candidate->total >= 0.6 * *all && (!holder || candidate->total < holder->total)) holder = candidate;
    }
    bool is_the_loop =
        holder && str_is_any(holder->function, "<module> main") && holder->line_time < 0.6 * holder->total;
    return holder && !is_the_loop ? holder : busiest;
}

bool locate(const Case *facts, int64_t rank, Cause cause, bool in_workers, Hotspot *hotspot) {
    *hotspot = (Hotspot){.location.line = UNKNOWN, .time = NAN, .waiting = NAN};
    Candidates candidates = {0};
    TRY(list_candidates(facts, rank, cause, in_workers, &candidates));
    if (candidates.count == 0) return true;
    double all;
    const Candidate *chosen = choose(&candidates, &all);
    // A function's own time counts when its callees are elsewhere in the list, as with the loop's body.
    bool holds_everything =
        chosen->total > 0.98 * all && chosen->self >= 0.4 * all && chosen->line_time < 0.6 * chosen->total;
    hotspot->time = holds_everything ? chosen->self : chosen->total;
    hotspot->waiting = chosen->self > 0 ? chosen->waiting / chosen->self * hotspot->time : NAN;
    hotspot->location =
        (Location){text_copy(facts->arena, chosen->function), text_copy(facts->arena, chosen->file), chosen->line};
    return hotspot->location.function && hotspot->location.file;
}

// Where collectives were not measured, a rank's waiting for the others is inside its compute.
static Cause cause_with_waiting(const Case *facts) {
    for (size_t i = 0; i < facts->ranks.count; i++)
        if (facts->ranks.items[i].whole[CAUSE_STRAGGLER] + facts->ranks.items[i].whole[CAUSE_COMMUNICATION] > 0)
            return CAUSE_STRAGGLER;
    return CAUSE_COMPUTE;
}

double speedup_without(const Case *facts, Cause cause, double fraction) {
    // Waiting that every rank does comes from their taking turns to be last, and stays. The rest is slack.
    Cause waiting = cause_with_waiting(facts);
    double lasting = 1, after = 0;
    for (size_t i = 0; i < facts->ranks.count; i++)
        lasting = fmin(lasting, facts->ranks.items[i].steady[waiting] / facts->ranks.items[i].steady_loop);
    for (size_t i = 0; i < facts->ranks.count; i++) {
        const RankBudget *rank = &facts->ranks.items[i];
        double slack = rank->steady[waiting] / rank->steady_loop - lasting;
        // Never more than the budget that is shown allows.
        double saved = fmin(fraction * rank->steady[cause] / rank->steady_loop, rank->whole[cause] / rank->whole_loop);
        after = fmax(after, 1 - saved - slack);
    }
    return 1 / fmax(after, 0.01);
}

Speedup predict(const Case *facts, Cause cause, double likely, double low, double high) {
    likely = fmin(fmax(likely, 0), 1);
    return (Speedup){speedup_without(facts, cause, likely), speedup_without(facts, cause, fmax(fmin(low, likely), 0)),
                     speedup_without(facts, cause, fmin(fmax(high, likely), 1))};
}

const char *describe_stake(Case *facts, const Stake *stake, const char *predicate) {
    const char *span = facts->steps ? "loop" : "capture";
    if (stake->culprit == UNKNOWN)
        return text_format(facts->arena, "%.0f%% of the %s %s", 100 * stake->share, span, predicate);
    return text_format(facts->arena, "%.0f%% of rank %" PRId64 "'s %s %s", 100 * stake->share, stake->culprit, span,
                       predicate);
}

bool conclude(Case *facts, double share, Finding finding) {
    TRY(finding.summary && finding.action && finding.reason);
    bool is_warning = share >= facts->parameters[WARN_SHARE] && finding.speedup.high >= LEAST_SPEEDUP;
    // A rank that is not here may be as slow, and then mending this one gains nothing.
    if (facts->lacks_ranks && finding.rank != UNKNOWN) finding.speedup.low = 1;
    finding.severity = is_warning ? SEVERITY_WARNING : SEVERITY_INFO;
    return !(is_warning || share >= facts->parameters[INFO_SHARE]) || vec_push(facts->arena, facts->findings, finding);
}
