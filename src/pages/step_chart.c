// The steps as bars, with their outliers and histogram, and as a heatmap of ranks. A step's length is its mean over
// the selected ranks; where there are more steps than bars, a bar is the mean of its steps.
//
// Of a very long job, steps are first summed in groups, which then take the place of steps here. The histogram is then
// of each rank's own steps.
#include "analyze/core/all_views.h"
#include "analyze/stats/step_groups.h"
#include "model/tables/row.h"
#include "pages/ask.h"

enum { MOST_BARS = 300, MOST_CELLS = 40000, MOST_OUTLIERS = 200, BUCKETS = 40, MOST_GROUPS = 100000 };

typedef struct {
    Interval time;
    int64_t first, last, count; // of its steps
    double total, ranks_steps;  // over the ranks
    bool is_warmup, is_profiled;
    size_t bar;
} JointStep;

typedef struct {
    double length, count;
} Usual;

typedef struct {
    Arena *arena;
    Json *json;
    const Table *rows;
    int64_t per_group, step_count;
    VEC(JointStep) steps;
    Interner keys; // of the steps: capture and number
    int64_t last_capture;
    JointStep **in_order;
    uint32_t *step_of_row; // NO_ROW for a row of the other mode
    I64Vec ranks;
    VEC(Usual) usual; // the lengths of the steps that are neither warm-up nor profiled, sorted
    double usual_count;
    size_t bars, per_bar;
    bool has_other_mode;
} Chart;

static int64_t cell(const Table *rows, size_t row, const char *column) {
    return table_integer(rows, row, table_column(rows, column));
}

static double length_of(const JointStep *step) { return step->total / step->ranks_steps; }

static void join_row(const Table *rows, size_t row, JointStep *step) {
    JointStep own = {.time = {table_integer(rows, row, GROUP_START), table_integer(rows, row, GROUP_END)},
                     .first = table_integer(rows, row, GROUP_FIRST_STEP),
                     .last = table_integer(rows, row, GROUP_LAST_STEP)};
    if (step->count == 0) *step = own;
    step->time = (Interval){min_i64(step->time.start, own.time.start), max_i64(step->time.end, own.time.end)};
    step->first = min_i64(step->first, own.first);
    step->last = max_i64(step->last, own.last);
    step->count = max_i64(step->count, table_integer(rows, row, GROUP_STEPS));
    step->total += table_real(rows, row, GROUP_DURATION);
    step->ranks_steps += table_real(rows, row, GROUP_STEPS);
    step->is_warmup |= table_integer(rows, row, GROUP_HAS_WARMUP) == 1;
    step->is_profiled |= table_integer(rows, row, GROUP_HAS_PROFILED) == 1;
}

static bool join_ranks(Chart *chart, const char *mode) {
    const Table *rows = chart->rows;
    TRY(chart->step_of_row = arena_new(chart->arena, uint32_t, rows->row_count));
    for (size_t row = 0; row < rows->row_count; row++) {
        uint32_t *index = &chart->step_of_row[row];
        if (strcmp(table_integer(rows, row, GROUP_IS_EVAL) ? "eval" : "train", mode) != 0) {
            *index = NO_ROW;
            chart->has_other_mode = true;
            continue;
        }
        int64_t key[] = {table_integer(rows, row, GROUP_CAPTURE), table_integer(rows, row, GROUP_NUMBER)},
                rank = table_integer(rows, row, GROUP_RANK);
        TRY(intern(chart->arena, &chart->keys, KEY_OF(key), index) && vec_cover(chart->arena, &chart->steps, *index));
        join_row(rows, row, &chart->steps.items[*index]);
        chart->last_capture = max_i64(chart->last_capture, key[0]);
        if (!chart->ranks.count || vec_last(&chart->ranks) != rank) TRY(vec_push(chart->arena, &chart->ranks, rank));
    }
    for (size_t i = 0; i < chart->steps.count; i++) chart->step_count += chart->steps.items[i].count;
    return true;
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE((*(JointStep *const *)a)->time.start, (*(JointStep *const *)b)->time.start);
}

static bool share_out_bars(Chart *chart) {
    size_t count = chart->steps.count, most = min_size(MOST_BARS, MOST_CELLS / chart->ranks.count + 1);
    TRY(chart->in_order = arena_new(chart->arena, JointStep *, count));
    for (size_t i = 0; i < count; i++) chart->in_order[i] = &chart->steps.items[i];
    qsort(chart->in_order, count, sizeof *chart->in_order, compare_starts);
    chart->per_bar = most && count > most ? (count - 1) / most + 1 : 1;
    chart->bars = (count + chart->per_bar - 1) / chart->per_bar;
    for (size_t i = 0; i < count; i++) chart->in_order[i]->bar = i / chart->per_bar;
    return true;
}

// `lengths` is the steady steps_by_length, if the steps are in groups.
static bool list_usual(Chart *chart, const Table *lengths, const char *mode) {
    for (size_t i = 0; i < chart->steps.count && chart->per_group == 1; i++)
        if (!chart->steps.items[i].is_warmup && !chart->steps.items[i].is_profiled)
            TRY(vec_push(chart->arena, &chart->usual, (Usual){length_of(&chart->steps.items[i]), 1}));
    EACH_ROW(row, lengths) {
        double count = row_real(row, "steps");
        if (row_is(row, "mode", mode))
            TRY(vec_push(chart->arena, &chart->usual, (Usual){row_real(row, "total_ns") / count, count}));
    }
    vec_sort(&chart->usual, compare_real); // by its first member
    for (size_t i = 0; i < chart->usual.count; i++) chart->usual_count += chart->usual.items[i].count;
    return true;
}

static void put_bars(const Chart *chart) {
    json_open(chart->json, "bars", '[');
    for (size_t first = 0; first < chart->steps.count; first += chart->per_bar) {
        const JointStep *last = chart->in_order[min_size(first + chart->per_bar, chart->steps.count) - 1];
        json_open(chart->json, NULL, '{');
        json_put(chart->json, "first", integer(chart->in_order[first]->first));
        json_put(chart->json, "last", integer(last->last));
        json_put(chart->json, "start", integer(chart->in_order[first]->time.start));
        json_put(chart->json, "end", integer(last->time.end));
        const char *unusual = NULL;
        for (size_t i = first; !unusual && i < min_size(first + chart->per_bar, chart->steps.count); i++)
            unusual = chart->in_order[i]->is_warmup ? "warm-up" : chart->in_order[i]->is_profiled ? "profiled" : NULL;
        if (unusual) json_put(chart->json, "unusual", word(unusual));
        json_close(chart->json, '}');
    }
    json_close(chart->json, ']');
}

// For each bar, the mean for a step of `values`, over rows `first` up to `end`.
static bool put_means(const Chart *chart, const char *key, const double *values, size_t first, size_t end) {
    double *sums = arena_new(chart->arena, double, 2 * chart->bars), *counts = sums + chart->bars;
    TRY(sums);
    for (size_t row = first; row < end; row++) {
        if (chart->step_of_row[row] == NO_ROW) continue;
        sums[chart->steps.items[chart->step_of_row[row]].bar] += values[row];
        counts[chart->steps.items[chart->step_of_row[row]].bar] += table_real(chart->rows, row, GROUP_STEPS);
    }
    json_open(chart->json, key, '[');
    for (size_t i = 0; i < chart->bars; i++) json_rounded(chart->json, counts[i] > 0 ? sums[i] / counts[i] : NAN);
    json_close(chart->json, ']');
    arena_release(chart->arena, sums);
    return true;
}

// Adds `factor` times a column of times to `values`. Returns whether the chart's steps have any of that time.
static bool add_column(const Chart *chart, size_t column, double factor, double *values) {
    bool any = false;
    for (size_t row = 0; row < chart->rows->row_count; row++) {
        int64_t time = max_i64(table_integer(chart->rows, row, column), 0);
        values[row] += factor * (double)time;
        any |= time && chart->step_of_row[row] != NO_ROW;
    }
    return any;
}

static bool put_causes(const Chart *chart, double *values) {
    json_open(chart->json, "causes", '{');
    for (Cause cause = 0; cause < CAUSE_COUNT; cause++) {
        memset(values, 0, chart->rows->row_count * sizeof *values);
        if (add_column(chart, GROUP_CAUSES + cause, 1, values))
            TRY(put_means(chart, cause_name(cause), values, 0, chart->rows->row_count));
    }
    json_close(chart->json, '}');
    return true;
}

static bool put_by_rank(const Chart *chart, const char *key, const double *values) {
    json_open(chart->json, key, '[');
    for (size_t i = 0, first = 0, end = 0; i < chart->ranks.count; i++, first = end) {
        while (end < chart->rows->row_count && table_integer(chart->rows, end, GROUP_RANK) <= chart->ranks.items[i])
            end++;
        TRY(put_means(chart, NULL, values, first, end));
    }
    json_close(chart->json, ']');
    return true;
}

static bool put_heatmap(const Chart *chart, double *values) {
    json_open(chart->json, "ranks", '[');
    for (size_t i = 0; i < chart->ranks.count; i++) json_put(chart->json, NULL, integer(chart->ranks.items[i]));
    json_close(chart->json, ']');
    json_open(chart->json, "by_rank", '{');
    memset(values, 0, chart->rows->row_count * sizeof *values);
    add_column(chart, GROUP_CAUSES + CAUSE_STRAGGLER, 1, values);
    TRY(put_by_rank(chart, "waiting", values));
    memset(values, 0, chart->rows->row_count * sizeof *values);
    add_column(chart, GROUP_DURATION, 1, values);
    TRY(put_by_rank(chart, "duration", values));
    add_column(chart, GROUP_CAUSES + CAUSE_STRAGGLER, -1, values);
    add_column(chart, GROUP_CAUSES + CAUSE_COMMUNICATION, -1, values);
    TRY(put_by_rank(chart, "working", values));
    json_close(chart->json, '}');
    return true;
}

static double usual_at(const Chart *chart, double place) {
    size_t i = 0;
    while (i + 1 < chart->usual.count && place >= chart->usual.items[i].count) place -= chart->usual.items[i++].count;
    return chart->usual.items[i].length;
}

static double usual_quantile(const Chart *chart, double fraction) {
    if (chart->usual.count == 0) return NAN;
    double place = fraction * (chart->usual_count - 1), below = usual_at(chart, floor(place));
    return below + (place - floor(place)) * (usual_at(chart, ceil(place)) - below);
}

// Steps are numbered again after a restart, so the time has to agree as well.
static const JointStep *find_step(const Chart *chart, int64_t number, int64_t start) {
    for (int64_t capture = 0; capture <= chart->last_capture; capture++) {
        int64_t key[] = {capture, number / chart->per_group};
        uint32_t index = intern_find(&chart->keys, KEY_OF(key));
        if (index != NO_ROW && interval_holds(chart->steps.items[index].time, start)) return &chart->steps.items[index];
    }
    return NULL;
}

// Those of the `outliers` view, the longest first. A step that stands out on several ranks counts once.
static bool put_outliers(const Chart *chart, Table *rows) {
    IntMap seen = {0};
    size_t listed = 0;
    TRY(table_sort(rows, "-duration_ns"));
    json_open(chart->json, "outliers", '[');
    for (size_t row = 0; row < rows->row_count; row++) {
        int64_t number = cell(rows, row, "step");
        const JointStep *step = find_step(chart, number, cell(rows, row, "start_ns"));
        if (!step) continue;
        int64_t key = (step - chart->steps.items) * chart->per_group + number % chart->per_group;
        TRY(int_map_put(chart->arena, &seen, key, 0));
        if (seen.count == listed) continue;
        listed = seen.count;
        if (seen.count > MOST_OUTLIERS) continue;
        json_open(chart->json, NULL, '{');
        json_put(chart->json, "step", integer(number));
        json_put(chart->json, "bar", count_of(step->bar));
        json_put(chart->json, "duration",
                 chart->per_group == 1 ? real(round(length_of(step))) : integer(cell(rows, row, "duration_ns")));
        json_put(chart->json, "cause", table_get(rows, row, table_column(rows, "cause")));
        json_close(chart->json, '}');
    }
    json_close(chart->json, ']');
    json_put(chart->json, "outlier_count", count_of(seen.count));
    return true;
}

static void put_spread(const Chart *chart) {
    Json *json = chart->json;
    json_put(json, "median", real(usual_quantile(chart, 0.5)));
    json_put(json, "p95", real(usual_quantile(chart, 0.95)));
    json_put(json, "longest", real(usual_quantile(chart, 1)));
    if (chart->usual.count == 0) return;
    // Among millions of steps, a few are so long that all the others would share one bucket.
    double longest = vec_last(&chart->usual).length, nearly_all = usual_quantile(chart, 0.99);
    bool is_open = longest > 10 * nearly_all;
    double low = 0.95 * chart->usual.items[0].length,
           width = fmax(((is_open ? 2 * nearly_all : 1.05 * longest) - low) / BUCKETS, 1);
    size_t counts[BUCKETS] = {0};
    for (size_t i = 0; i < chart->usual.count; i++)
        counts[min_size((size_t)((chart->usual.items[i].length - low) / width), BUCKETS - 1)] +=
            (size_t)chart->usual.items[i].count;
    json_open(json, "histogram", '{');
    json_put(json, "low", real(low));
    json_put(json, "width", real(width));
    json_flag(json, "is_open", is_open);
    json_open(json, "counts", '[');
    for (size_t i = 0; i < BUCKETS; i++) json_put(json, NULL, count_of(counts[i]));
    json_close(json, ']');
    json_close(json, '}');
}

enum { GROUPS, OUTLIERS, LENGTHS, TABLE_COUNT };

static bool put_chart(Chart *chart, const char *mode, Table tables[TABLE_COUNT]) {
    double *values = arena_new(chart->arena, double, chart->rows->row_count);
    TRY(values && join_ranks(chart, mode));
    json_put(chart->json, "count", integer(chart->step_count));
    json_flag(chart->json, "has_other_mode", chart->has_other_mode);
    json_put(chart->json, "empty", word(steps_view.empty));
    if (chart->steps.count == 0) return true;
    TRY(share_out_bars(chart) && list_usual(chart, &tables[LENGTHS], mode) && put_causes(chart, values) &&
        put_heatmap(chart, values));
    put_bars(chart);
    put_spread(chart);
    return put_outliers(chart, &tables[OUTLIERS]);
}

static bool size_groups(Ask *ask, Error *error) {
    Table captures = {0};
    double steps = 0;
    bool done = ask_view(ask, "captures", &captures, error);
    EACH_ROW(row, &captures) steps += fmax(row_real(row, "steps"), 0);
    table_free(&captures);
    ask->question.steps_per_group = (int64_t)(steps / MOST_GROUPS) + 1;
    return done;
}

bool answer_steps(Ask *ask, Error *error) {
    TRY(size_groups(ask, error));
    Table tables[TABLE_COUNT] = {0};
    Request requests[] = {{.view = &step_groups_view, .result = &tables[GROUPS]},
                          {.view = &outliers_view, .result = &tables[OUTLIERS]},
                          {.view = &steps_by_length_view, .steady = true, .result = &tables[LENGTHS]}};
    Chart chart = {.arena = &ask->arena,
                   .json = &ask->answer,
                   .rows = &tables[GROUPS],
                   .per_group = ask->question.steps_per_group};
    const char *mode = ask_text(ask, "mode");
    bool done = run_views(ask->run, &ask->question, requests, chart.per_group > 1 ? TABLE_COUNT : LENGTHS, error) &&
                put_chart(&chart, mode ? mode : "train", tables);
    for (size_t i = 0; i < TABLE_COUNT; i++) table_free(&tables[i]);
    return done;
}
