#include "base/clock.h"
#include "rules/core/findings.h"

#include <inttypes.h>

static bool has_status(const RuleContext *context, Status status) {
    EACH_ROW(row, whole(context, "captures")) {
        if (row_is(row, "status", status_name(status))) return true;
    }
    return false;
}

static bool waits_for_peers(Row row) {
    Str stack = row_text(row, "stack"), innermost = str_take(&stack, ';');
    return str_is_any(row_text(row, "phase"), "collective backward") ||
           str_has_any(innermost, "torch/distributed/ torch/nn/parallel/ horovod/ deepspeed/comm/");
}

typedef struct {
    Row row;                // the one to tell of
    int64_t ranks, waiting; // that are stuck, and that only wait for others
} Stuck;

// Each rank's last dump of a stall counts, if nothing followed it.
static Stuck find_stuck(const Table *stacks) {
    Stuck stuck = {.row = {stacks, SIZE_MAX}};
    int64_t judged = UNKNOWN;
    for (Row row = {stacks, stacks->row_count}; row.index-- > 0;) {
        if (row_integer(row, "stepping") != 1 || row_integer(row, "resumed") == UNKNOWN ||
            row_integer(row, "rank") == judged)
            continue;
        judged = row_integer(row, "rank");
        if (row_integer(row, "resumed")) continue;
        stuck.ranks++;
        stuck.waiting += waits_for_peers(row);
        if (!row_exists(stuck.row) || !waits_for_peers(row) || waits_for_peers(stuck.row)) stuck.row = row;
    }
    return stuck;
}

static Row longest_pause(const Table *stacks) {
    Row longest = {stacks, SIZE_MAX};
    EACH_ROW(row, stacks) {
        if (row_integer(row, "stepping") == 1 && row_integer(row, "resumed") == 1 &&
            row_integer(row, "step") != UNKNOWN &&
            (!row_exists(longest) || row_integer(row, "stalled_ns") > row_integer(longest, "stalled_ns")))
            longest = row;
    }
    return longest;
}

static const char *describe(RuleContext *context, Row row, int64_t culprit, const char *verb) {
    Str phase = row_text(row, "phase");
    int64_t step = row_integer(row, "step");
    Buffer text = {0};
    Arena *arena = context->arena;
    bool done =
        (culprit == UNKNOWN ? buffer_add(arena, &text, STR("The job"))
                            : buffer_format(arena, &text, "Rank %" PRId64, culprit)) &&
        buffer_format(arena, &text, " %s no progress for %" PRId64 " s", verb,
                      max_i64(row_integer(row, "stalled_ns") / SECOND, 1)) &&
        (step == UNKNOWN ? buffer_add(arena, &text, STR(" before its first step ended"))
                         : buffer_format(arena, &text, " at step %" PRId64, step)) &&
        (!phase.length || str_is_any(phase, "step span") || buffer_format(arena, &text, " (%.*s)", STR_ARGS(phase)));
    return done ? text.items : NULL;
}

static bool tell_of(RuleContext *context, Row row, Finding finding) {
    Str function = row_text(row, "function");
    const char *phase = text_copy(context->arena, row_text(row, "phase"));
    finding.cause = "hang";
    finding.speedup = NO_SPEEDUP;
    finding.location = (Location){.line = row_integer(row, "line")};
    if (function.length)
        TRY((finding.location.function = text_copy(context->arena, function)) &&
            (finding.location.file = text_copy(context->arena, row_text(row, "file"))));
    TRY(phase && finding.summary);
    finding.evidence[0] = (Evidence){"stalled_ns", integer(row_integer(row, "stalled_ns"))};
    finding.evidence[1] = (Evidence){"step", integer(row_integer(row, "step"))};
    finding.evidence[2] = (Evidence){"phase", text_or_null(str(phase))};
    finding.evidence[3] = (Evidence){"gil_held", integer(row_integer(row, "gil_held"))};
    return add_finding(context, finding);
}

static bool check(RuleContext *context) {
    const Table *stacks = whole(context, "stacks");
    Stuck stuck = find_stuck(stacks);
    bool is_running = has_status(context, STATUS_RUNNING);
    bool ended_badly = has_status(context, STATUS_FAILED) || has_status(context, STATUS_KILLED);
    Finding finding = {.action = "See what that line waits for",
                       .reason = "`stepscope show stacks` has every thread's stack",
                       .rank = UNKNOWN};
    // A job that finishes well after a quiet time was only doing what no hook sees.
    if (stuck.ranks == 0 || !(is_running || ended_badly)) {
        Row row = longest_pause(stacks);
        if (!row_exists(row)) return true;
        finding.summary = describe(context, row, UNKNOWN, "made");
        finding.reason = "the job went on afterwards; `stepscope show stacks` has every thread's stack";
        return tell_of(context, row, finding);
    }
    if (context->ranks.count > 1 && stuck.ranks - stuck.waiting == 1) finding.rank = row_integer(stuck.row, "rank");
    if (stuck.waiting == stuck.ranks && (context->ranks.count > 1 || context->report->lacks_ranks))
        finding.action = "Check that every rank is alive, and calls the same collectives in the same order";
    finding.severity = !is_running ? SEVERITY_CRITICAL : SEVERITY_WARNING;
    if (row_integer(stuck.row, "step") == UNKNOWN && is_running) finding.severity = SEVERITY_INFO;
    finding.summary = describe(context, stuck.row, finding.rank, is_running ? "has made" : "ended after making");
    return tell_of(context, stuck.row, finding);
}

const Rule hang_rule = {.name = "hang",
                        .help = "a rank stopped making progress",
                        .view = "stacks",
                        .whole_views = "stacks",
                        .check = check};
