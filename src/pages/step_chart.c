// The steps as bars, with their outliers and histogram, and as a heatmap of ranks. A step's length is its mean over
// the selected ranks; where there are more steps than bars, a bar is the mean of its steps.
#include "pages/ask.h"

enum { MOST_BARS = 300, MOST_CELLS = 40000, MOST_OUTLIERS = 200, BUCKETS = 40 };

typedef struct {
    Interval time;
    int64_t number;
    double length, ranks;
    bool is_warmup, is_profiled;
    size_t bar;
} JointStep;

typedef struct {
    Arena *arena;
    Json *json;
    const Table *rows;
    VEC(JointStep) steps;
    Interner keys; // of the steps: capture and number
    int64_t last_capture;
    JointStep **in_order;
    uint32_t *step_of_row; // NO_ROW for a row of the other mode
    I64Vec ranks;
    RealVec usual; // the lengths of the steps that are neither warm-up nor profiled, sorted
    size_t bars, per_bar;
    bool has_other_mode;
} Chart;

static int64_t cell(const Table *rows, size_t row, const char *column) {
    return table_integer(rows, row, table_column(rows, column));
}

static bool join_ranks(Chart *chart, const char *mode) {
    const Table *rows = chart->rows;
    TRY(chart->step_of_row = arena_new(chart->arena, uint32_t, rows->row_count));
    for (size_t row = 0, mode_column = table_column(rows, "mode"); row < rows->row_count; row++) {
        uint32_t *index = &chart->step_of_row[row];
        if (!str_is(table_text(rows, row, mode_column), mode)) {
            *index = NO_ROW;
            chart->has_other_mode = true;
            continue;
        }
        int64_t key[] = {cell(rows, row, "capture"), cell(rows, row, "step")}, rank = cell(rows, row, "rank"),
                start = cell(rows, row, "start_ns"), length = cell(rows, row, "duration_ns");
        TRY(intern(chart->arena, &chart->keys, KEY_OF(key), index) && vec_cover(chart->arena, &chart->steps, *index));
        JointStep *step = &chart->steps.items[*index];
        Interval time = {start, add_capped(start, length)}, so_far = step->ranks > 0 ? step->time : time;
        step->time = (Interval){min_i64(so_far.start, time.start), max_i64(so_far.end, time.end)};
        chart->last_capture = max_i64(chart->last_capture, key[0]);
        step->number = key[1];
        step->length += ((double)length - step->length) / ++step->ranks;
        step->is_warmup |= cell(rows, row, "warmup") == 1;
        step->is_profiled |= cell(rows, row, "profiled") == 1;
        if (!chart->ranks.count || vec_last(&chart->ranks) != rank) TRY(vec_push(chart->arena, &chart->ranks, rank));
    }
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
    chart->per_bar = (count + most - 1) / most;
    chart->bars = (count + chart->per_bar - 1) / chart->per_bar;
    for (size_t i = 0; i < count; i++) {
        chart->in_order[i]->bar = i / chart->per_bar;
        if (!chart->in_order[i]->is_warmup && !chart->in_order[i]->is_profiled)
            TRY(vec_push(chart->arena, &chart->usual, chart->in_order[i]->length));
    }
    vec_sort(&chart->usual, compare_real);
    return true;
}

static void put_bars(const Chart *chart) {
    json_open(chart->json, "bars", '[');
    for (size_t first = 0; first < chart->steps.count; first += chart->per_bar) {
        const JointStep *last = chart->in_order[min_size(first + chart->per_bar, chart->steps.count) - 1];
        json_open(chart->json, NULL, '{');
        json_put(chart->json, "first", integer(chart->in_order[first]->number));
        json_put(chart->json, "last", integer(last->number));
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

// For each bar, the mean of `values` over rows `first` up to `end`.
static bool put_means(const Chart *chart, const char *key, const double *values, size_t first, size_t end) {
    double *sums = arena_new(chart->arena, double, 2 * chart->bars), *counts = sums + chart->bars;
    TRY(sums);
    for (size_t row = first; row < end; row++) {
        if (chart->step_of_row[row] == NO_ROW) continue;
        sums[chart->steps.items[chart->step_of_row[row]].bar] += values[row];
        counts[chart->steps.items[chart->step_of_row[row]].bar]++;
    }
    json_open(chart->json, key, '[');
    for (size_t i = 0; i < chart->bars; i++) json_rounded(chart->json, counts[i] > 0 ? sums[i] / counts[i] : NAN);
    json_close(chart->json, ']');
    arena_release(chart->arena, sums);
    return true;
}

// Adds `factor` times a column of times to `values`. Returns whether the chart's steps have any of that time.
static bool add_column(const Chart *chart, const char *name, double factor, double *values) {
    char column_name[64];
    snprintf(column_name, sizeof column_name, "%s_ns", name);
    bool any = false;
    for (size_t row = 0, column = table_column(chart->rows, column_name); row < chart->rows->row_count; row++) {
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
        if (add_column(chart, cause_name(cause), 1, values))
            TRY(put_means(chart, cause_name(cause), values, 0, chart->rows->row_count));
    }
    json_close(chart->json, '}');
    return true;
}

static bool put_by_rank(const Chart *chart, const char *key, const double *values) {
    json_open(chart->json, key, '[');
    for (size_t i = 0, first = 0, end = 0; i < chart->ranks.count; i++, first = end) {
        while (end < chart->rows->row_count && cell(chart->rows, end, "rank") <= chart->ranks.items[i]) end++;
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
    add_column(chart, "straggler", 1, values);
    TRY(put_by_rank(chart, "waiting", values));
    memset(values, 0, chart->rows->row_count * sizeof *values);
    add_column(chart, "duration", 1, values);
    TRY(put_by_rank(chart, "duration", values));
    add_column(chart, "straggler", -1, values);
    add_column(chart, "communication", -1, values);
    TRY(put_by_rank(chart, "working", values));
    json_close(chart->json, '}');
    return true;
}

static double usual_quantile(const Chart *chart, double fraction) {
    return quantile_of_sorted(chart->usual.items, chart->usual.count, fraction);
}

// Steps are numbered again after a restart, so the time has to agree as well.
static const JointStep *find_step(const Chart *chart, int64_t number, int64_t start) {
    for (int64_t capture = 0; capture <= chart->last_capture; capture++) {
        int64_t key[] = {capture, number};
        uint32_t index = intern_find(&chart->keys, KEY_OF(key));
        if (index != NO_ROW && interval_holds(chart->steps.items[index].time, start)) return &chart->steps.items[index];
    }
    return NULL;
}

// Those of the `outliers` view, the longest first. A step that stands out on several ranks counts once.
static bool put_outliers(const Chart *chart, Table *rows) {
    IntMap seen = {0};
    TRY(table_sort(rows, "-duration_ns"));
    json_open(chart->json, "outliers", '[');
    for (size_t row = 0; row < rows->row_count; row++) {
        const JointStep *step = find_step(chart, cell(rows, row, "step"), cell(rows, row, "start_ns"));
        if (!step || int_map_get(&seen, step - chart->steps.items) != NO_ROW) continue;
        TRY(int_map_put(chart->arena, &seen, step - chart->steps.items, 0));
        if (seen.count > MOST_OUTLIERS) continue;
        json_open(chart->json, NULL, '{');
        json_put(chart->json, "step", integer(step->number));
        json_put(chart->json, "bar", count_of(step->bar));
        json_put(chart->json, "duration", real(round(step->length)));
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
    double low = 0.95 * chart->usual.items[0], width = fmax((1.05 * vec_last(&chart->usual) - low) / BUCKETS, 1);
    size_t counts[BUCKETS] = {0};
    for (size_t i = 0; i < chart->usual.count; i++)
        counts[min_size((size_t)((chart->usual.items[i] - low) / width), BUCKETS - 1)]++;
    json_open(json, "histogram", '{');
    json_put(json, "low", real(low));
    json_put(json, "width", real(width));
    json_open(json, "counts", '[');
    for (size_t i = 0; i < BUCKETS; i++) json_put(json, NULL, count_of(counts[i]));
    json_close(json, ']');
    json_close(json, '}');
}

static bool put_chart(Chart *chart, const char *mode, Table *outliers) {
    const View *view;
    double *values = arena_new(chart->arena, double, chart->rows->row_count);
    TRY(values && join_ranks(chart, mode) && find_view("steps", NULL, &view, &(Error){0}));
    json_put(chart->json, "count", count_of(chart->steps.count));
    json_flag(chart->json, "has_other_mode", chart->has_other_mode);
    json_put(chart->json, "empty", word(view->empty));
    if (chart->steps.count == 0) return true;
    TRY(share_out_bars(chart) && put_causes(chart, values) && put_heatmap(chart, values));
    put_bars(chart);
    put_spread(chart);
    return put_outliers(chart, outliers);
}

bool answer_steps(Ask *ask, Error *error) {
    Table rows, outliers = {0};
    Chart chart = {.arena = &ask->arena, .json = &ask->answer, .rows = &rows};
    const char *mode = ask_text(ask, "mode");
    bool done = ask_view(ask, "steps", &rows, error) && ask_view(ask, "outliers", &outliers, error) &&
                put_chart(&chart, mode ? mode : "train", &outliers);
    table_free(&outliers);
    table_free(&rows);
    return done;
}
