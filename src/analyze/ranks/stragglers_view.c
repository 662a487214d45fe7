#include "analyze/budget/attribution.h"
#include "analyze/core/all_views.h"
#include "analyze/ranks/collectives.h"

// Some rank is always last. It is a straggler only if it costs the others this much of their step, and if it causes
// most of the step's waiting.
#define LEAST_SHARE 0.05
#define LEAST_BLAME 0.5

enum { CAPTURE, STEP, RANK, WAIT, SHARE, RANKS, STEP_TIME };

static const Column columns[] = {
    {"capture", UNIT_ID, FOLD_KEY, "which profiled window, from 0"},
    {"step", UNIT_ID, FOLD_KEY, "its number"},
    {"rank", UNIT_ID, FOLD_KEY, "the straggler; null when no one rank held the others up"},
    {"wait_ns", UNIT_DURATION, FOLD_SUM,
     "the mean time for which the other ranks did nothing but wait for the most awaited rank"},
    {"share", UNIT_SHARE, FOLD_FIRST, "wait_ns as a share of the mean step time"},
    {"_ranks", UNIT_COUNT, FOLD_SUM, ""},
    {"_step_ns", UNIT_DURATION, FOLD_SUM, ""},
};

// Each step gets one row with no rank, for its length, and one for each rank that was waited for.
static bool map(Scope *scope, Table *rows) {
    const Peers *peers = scope->analysis->peers;
    if (!peers || peers->matched == 0) return true;
    const Attribution *attribution = attribute_time(scope->analysis);
    const Collectives *collectives = find_collectives(scope->analysis);
    Interval selected;
    TRY(attribution && collectives && scope_loop(scope, &selected));
    const Loop *loop = scope->analysis->loop;
    Value capture = integer(scope->analysis->number);
    for (size_t i = 0; i < loop->steps.count; i++) {
        const Step *step = &loop->steps.items[i];
        if (!step->is_eval && interval_holds(selected, step->time.start))
            TRY(table_add(rows, capture, integer(step->number), NO_VALUE, integer(0), NO_VALUE, integer(1),
                          integer(interval_length(step->time))));
    }
    int64_t counted_until = -INT64_MAX; // waits on several threads or streams overlap
    for (size_t i = 0; i < collectives->count; i++) {
        const Collective *collective = &collectives->items[i];
        const Step *step = step_at(loop, collective->issued);
        CollectiveMatch match = match_of(peers, i);
        if (match.wait_ns <= 0 || collective->step == UNKNOWN || !step || !interval_holds(selected, step->time.start))
            continue;
        int64_t start = span_start(scope->capture, collective->row);
        Interval wait = {max_i64(start, counted_until), start + match.wait_ns};
        counted_until = max_i64(counted_until, wait.end);
        TRY(table_add(rows, capture, integer(collective->step), integer(match.last_rank),
                      integer(intervals_length_within(&attribution->by_cause[CAUSE_STRAGGLER], wait))));
    }
    return true;
}

static bool has_length(const Table *rows, size_t row, const void *context) {
    (void)context;
    return table_integer(rows, row, RANKS) != UNKNOWN;
}

static bool same_step(const Table *rows, size_t a, size_t b) {
    return table_integer(rows, a, CAPTURE) == table_integer(rows, b, CAPTURE) &&
           table_integer(rows, a, STEP) == table_integer(rows, b, STEP);
}

// A step's rows are adjacent, with the longest wait first.
static bool finish(Table *rows) {
    for (size_t first = 0, end; first < rows->row_count; first = end) {
        size_t summary = first;
        double all_waits = 0, wait = table_real(rows, first, WAIT);
        for (end = first; end < rows->row_count && same_step(rows, first, end); end++) {
            all_waits += table_real(rows, end, WAIT);
            if (has_length(rows, end, NULL)) summary = end;
        }
        double ranks = table_real(rows, summary, RANKS), mean_wait = wait / fmax(ranks - 1, 1);
        double share = mean_wait / (table_real(rows, summary, STEP_TIME) / ranks);
        bool is_straggler = share >= LEAST_SHARE && wait > LEAST_BLAME * all_waits;
        table_set_number(rows, summary, RANK, is_straggler ? table_get(rows, first, RANK) : NO_VALUE);
        table_set_number(rows, summary, WAIT, integer(llround(mean_wait)));
        table_set_number(rows, summary, SHARE, real(share));
    }
    table_filter(rows, has_length, NULL);
    return true;
}

const View stragglers_view = {.name = "stragglers",
                              .help = "the rank that the others waited for in each step",
                              VIEW_COLUMNS(columns),
                              .order = "capture step -wait_ns rank",
                              .flags = VIEW_JOINS_RANKS,
                              .map = map,
                              .finish = finish,
                              .empty = "Stragglers need two or more ranks, with steps and collectives."};
