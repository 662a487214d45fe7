#include "analyze/stats/step_groups.h"

#include "analyze/budget/attribution.h"

#define ID(name)                                                                                                       \
    { name, UNIT_ID }
#define TIME                                                                                                           \
    { "_ns", UNIT_DURATION }

// clang-format off
static const Column columns[] = {
    ID("rank"), ID("capture"), ID("is_eval"), ID("group"), ID("first_step"), ID("last_step"), {"start_ns", UNIT_TIME},
    {"end_ns", UNIT_TIME}, {"steps", UNIT_COUNT}, {"has_warmup", UNIT_FLAG}, {"has_profiled", UNIT_FLAG}, TIME,
    TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME, TIME};
// clang-format on
_Static_assert(COUNT_OF(columns) == GROUP_COLUMN_COUNT, "a column for each cause");

typedef struct {
    int64_t cells[GROUP_COLUMN_COUNT];
} Group;

static bool close_group(Group *group, Table *rows) {
    Value values[GROUP_COLUMN_COUNT];
    for (size_t i = 0; i < GROUP_COLUMN_COUNT; i++) values[i] = integer(group->cells[i]);
    bool is_empty = group->cells[GROUP_STEPS] == 0;
    *group = (Group){0};
    return is_empty || table_add_row(rows, values, GROUP_COLUMN_COUNT);
}

static bool add_to_group(const Scope *scope, const Step *step, size_t cursors[CAUSE_COUNT], Group *group, Table *rows) {
    int64_t *cells = group->cells, number = step->number / max_i64(scope->question->steps_per_group, 1);
    if (number != cells[GROUP_NUMBER]) TRY(close_group(group, rows));
    if (cells[GROUP_STEPS]++ == 0) {
        cells[GROUP_RANK] = scope->analysis->rank;
        cells[GROUP_CAPTURE] = scope->analysis->number;
        cells[GROUP_IS_EVAL] = step->is_eval;
        cells[GROUP_NUMBER] = number;
        cells[GROUP_FIRST_STEP] = step->number;
        cells[GROUP_START] = scope_time(scope, step->time.start).integer;
    }
    cells[GROUP_LAST_STEP] = step->number;
    cells[GROUP_END] = scope_time(scope, step->time.end).integer;
    cells[GROUP_HAS_WARMUP] |= step->is_warmup || step->is_counted;
    cells[GROUP_HAS_PROFILED] |= step->is_profiled;
    cells[GROUP_DURATION] += interval_length(step->time);
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++)
        cells[GROUP_CAUSES + cause] +=
            intervals_length_onwards(&scope->analysis->attribution->by_cause[cause], step->time, &cursors[cause]);
    return true;
}

static bool map(Scope *scope, Table *rows) {
    Interval selected;
    TRY(attribute_time(scope->analysis) && scope_loop(scope, &selected));
    const Loop *loop = scope->analysis->loop;
    Group open[2] = {0}; // by mode
    size_t cursors[CAUSE_COUNT] = {0};
    for (size_t i = first_step_after(loop, selected.start); i < loop->steps.count; i++) {
        const Step *step = &loop->steps.items[i];
        if (step->time.start >= selected.end) break;
        TRY(add_to_group(scope, step, cursors, &open[step->is_eval], rows));
    }
    return close_group(&open[0], rows) && close_group(&open[1], rows);
}

const View step_groups_view = {
    .name = "_step_groups", VIEW_COLUMNS(columns), .order = "rank capture start_ns", .map = map};
