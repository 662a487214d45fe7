#include "base/clock.h"
#include "rules/argument.h"

#include <inttypes.h>

static int64_t figure(const Table *table, size_t row, const char *column) {
    return table_integer(table, row, table_column(table, column));
}

static Str words(const Table *table, size_t row, const char *column) {
    return table_text(table, row, table_column(table, column));
}

static bool has_status(const Case *facts, Status status) {
    const Table *captures = whole(facts, "captures");
    for (size_t row = 0; row < captures->row_count; row++)
        if (str_is(words(captures, row, "status"), status_name(status))) return true;
    return false;
}

static bool waits_for_peers(const Table *stacks, size_t row) {
    Str stack = words(stacks, row, "stack"), innermost = str_take(&stack, ';');
    return str_is_any(words(stacks, row, "phase"), "collective backward") ||
           str_has_any(innermost, "torch/distributed/ torch/nn/parallel/ horovod/ deepspeed/comm/");
}

typedef struct {
    size_t row;             // the one to tell of
    int64_t ranks, waiting; // that are stuck, and that only wait for others
} Stuck;

// Each rank's last dump of a stall counts, if nothing followed it.
static Stuck find_stuck(const Table *stacks) {
    Stuck stuck = {.row = SIZE_MAX};
    int64_t judged = UNKNOWN;
    for (size_t row = stacks->row_count; row-- > 0;) {
        if (figure(stacks, row, "stepping") != 1 || figure(stacks, row, "resumed") == UNKNOWN ||
            figure(stacks, row, "rank") == judged)
            continue;
        judged = figure(stacks, row, "rank");
        if (figure(stacks, row, "resumed")) continue;
        stuck.ranks++;
        stuck.waiting += waits_for_peers(stacks, row);
        if (stuck.row == SIZE_MAX || !waits_for_peers(stacks, row) || waits_for_peers(stacks, stuck.row))
            stuck.row = row;
    }
    return stuck;
}

static size_t longest_pause(const Table *stacks) {
    size_t longest = SIZE_MAX;
    for (size_t row = 0; row < stacks->row_count; row++)
        if (figure(stacks, row, "stepping") == 1 && figure(stacks, row, "resumed") == 1 &&
            figure(stacks, row, "step") != UNKNOWN &&
            (longest == SIZE_MAX || figure(stacks, row, "stalled_ns") > figure(stacks, longest, "stalled_ns")))
            longest = row;
    return longest;
}

static const char *describe(Case *facts, size_t row, int64_t culprit, const char *verb) {
    const Table *stacks = whole(facts, "stacks");
    Str phase = words(stacks, row, "phase");
    int64_t step = figure(stacks, row, "step");
    Buffer text = {0};
    Arena *arena = facts->arena;
    bool done =
        (culprit == UNKNOWN ? buffer_add(arena, &text, STR("The job"))
                            : buffer_format(arena, &text, "Rank %" PRId64, culprit)) &&
        buffer_format(arena, &text, " %s no progress for %" PRId64 " s", verb,
                      max_i64(figure(stacks, row, "stalled_ns") / SECOND, 1)) &&
        (step == UNKNOWN ? buffer_add(arena, &text, STR(" before its first step ended"))
                         : buffer_format(arena, &text, " at step %" PRId64, step)) &&
        (!phase.length || str_is_any(phase, "step span") || buffer_format(arena, &text, " (%.*s)", STR_ARGS(phase)));
    return done ? text.items : NULL;
}

static bool tell_of(Case *facts, size_t row, Finding finding) {
    const Table *stacks = whole(facts, "stacks");
    Str function = words(stacks, row, "function");
    const char *phase = text_copy(facts->arena, words(stacks, row, "phase"));
    finding.cause = "hang";
    finding.speedup = NO_SPEEDUP;
    finding.location = (Location){.line = figure(stacks, row, "line")};
    if (function.length)
        TRY((finding.location.function = text_copy(facts->arena, function)) &&
            (finding.location.file = text_copy(facts->arena, words(stacks, row, "file"))));
    TRY(phase && finding.summary);
    finding.evidence[0] = (Evidence){"stalled_ns", integer(figure(stacks, row, "stalled_ns"))};
    finding.evidence[1] = (Evidence){"step", integer(figure(stacks, row, "step"))};
    finding.evidence[2] = (Evidence){"phase", text_or_null(str(phase))};
    finding.evidence[3] = (Evidence){"gil_held", integer(figure(stacks, row, "gil_held"))};
    return add_finding(facts, finding);
}

static bool check(Case *facts) {
    const Table *stacks = whole(facts, "stacks");
    Stuck stuck = find_stuck(stacks);
    bool is_running = has_status(facts, STATUS_RUNNING);
    bool ended_badly = has_status(facts, STATUS_FAILED) || has_status(facts, STATUS_KILLED);
    Finding finding = {.action = "See what that line waits for",
                       .reason = "`stepscope show stacks` has every thread's stack",
                       .rank = UNKNOWN};
    // A job that finishes well after a quiet time was only doing what no hook sees.
    if (stuck.ranks == 0 || !(is_running || ended_badly)) {
        size_t row = longest_pause(stacks);
        if (row == SIZE_MAX) return true;
        finding.summary = describe(facts, row, UNKNOWN, "made");
        finding.reason = "the job went on afterwards; `stepscope show stacks` has every thread's stack";
        return tell_of(facts, row, finding);
    }
    if (facts->ranks.count > 1 && stuck.ranks - stuck.waiting == 1) finding.rank = figure(stacks, stuck.row, "rank");
    if (stuck.waiting == stuck.ranks && (facts->ranks.count > 1 || facts->report->lacks_ranks))
        finding.action = "Check that every rank is alive, and calls the same collectives in the same order";
    finding.severity = !is_running ? SEVERITY_CRITICAL : SEVERITY_WARNING;
    if (figure(stacks, stuck.row, "step") == UNKNOWN && is_running) finding.severity = SEVERITY_INFO;
    finding.summary = describe(facts, stuck.row, finding.rank, is_running ? "has made" : "ended after making");
    return tell_of(facts, stuck.row, finding);
}

const Rule hang_rule = {.name = "hang",
                        .help = "a rank stopped making progress",
                        .view = "stacks",
                        .whole_views = "stacks",
                        .check = check};
