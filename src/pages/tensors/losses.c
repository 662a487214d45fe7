// The `losses` view in as many groups of steps as a chart has points, a curve for each tensor and mode.
#include "analyze/core/all_views.h"
#include "model/tables/row.h"
#include "pages/tensors/tensor_grid.h"

enum { BINS = 400, MOST_CURVES = 24 };

typedef struct {
    int64_t first, last; // steps
    double sum, low, high;
    size_t finite, nonfinite;
    int64_t ranks;
} LossPoint;

typedef struct {
    Row first;
    int64_t first_nonfinite, nonfinite_rank;
    LossPoint *points; // NULL for a curve that there was no room for
} LossSeries;

typedef struct {
    Arena *arena;
    Interner keys;
    VEC(LossSeries) curves;
    size_t kept[2]; // of scalars and of losses, so that neither crowds the other out
    int64_t ranks;
} LossChart;

static bool is_loss(Row row) { return row_is(row, "role", tensor_role_name(TENSOR_LOSS)); }

static bool find_curve(LossChart *chart, Row row, uint32_t *index) {
    // A table holds each text once.
    int64_t key[] = {(intptr_t)row_text(row, "name").data, (intptr_t)row_text(row, "mode").data,
                     row_integer(row, "capture")};
    TRY(intern(chart->arena, &chart->keys, KEY_OF(key), index));
    if (*index < chart->curves.count) return true;
    LossSeries curve = {row, UNKNOWN, UNKNOWN};
    if (chart->kept[is_loss(row)]++ < MOST_CURVES) TRY(curve.points = arena_new(chart->arena, LossPoint, BINS));
    return vec_push(chart->arena, &chart->curves, curve);
}

static void add_to_curve(LossChart *chart, LossSeries *curve, Row row) {
    LossPoint *point = &curve->points[min_i64(max_i64(row_integer(row, "_group"), 0), BINS - 1)];
    int64_t step = row_integer(row, "step"), first_nonfinite = row_integer(row, "_first_nonfinite_step");
    if (!point->finite && !point->nonfinite) *point = (LossPoint){step, step, .low = NAN, .high = NAN};
    point->last = max_i64(point->last, row_integer(row, "_last_step"));
    point->nonfinite += (size_t)row_integer(row, "nonfinite");
    point->finite += (size_t)row_integer(row, "_finite");
    if (row_integer(row, "_finite")) point->sum += row_real(row, "mean") * row_real(row, "_finite");
    point->ranks += row_integer(row, "ranks");
    chart->ranks = max_i64(chart->ranks, point->ranks);
    point->low = fmin(point->low, row_real(row, "min"));
    point->high = fmax(point->high, row_real(row, "max"));
    if (first_nonfinite != UNKNOWN && (curve->first_nonfinite == UNKNOWN || first_nonfinite < curve->first_nonfinite)) {
        curve->first_nonfinite = first_nonfinite;
        curve->nonfinite_rank = row_integer(row, "nonfinite_rank");
    }
}

static void put_curve(Json *json, const LossSeries *curve) {
    json_open(json, NULL, '{');
    json_put(json, "name", row_value(curve->first, "name"));
    json_flag(json, "is_loss", is_loss(curve->first));
    json_put(json, "mode", row_value(curve->first, "mode"));
    json_put(json, "capture", row_value(curve->first, "capture"));
    json_put(json, "first_nonfinite", integer(curve->first_nonfinite));
    json_put(json, "nonfinite_rank", integer(curve->nonfinite_rank));
    json_open(json, "points", '[');
    for (const LossPoint *point = curve->points; point < curve->points + BINS; point++) {
        if (!point->finite && !point->nonfinite) continue;
        json_open(json, NULL, '[');
        json_put(json, NULL, integer(point->first));
        json_put(json, NULL, integer(point->last));
        json_put(json, NULL, count_of(point->nonfinite));
        put_figure(json, point->finite ? point->sum / (double)point->finite : NAN);
        if (point->low < point->high) put_figure(json, point->low), put_figure(json, point->high);
        json_close(json, ']');
    }
    json_close(json, ']');
    json_close(json, '}');
}

static bool put_curves(Json *json, LossChart *chart, const Table *losses) {
    EACH_ROW(row, losses) {
        uint32_t index;
        TRY(find_curve(chart, row, &index));
        if (chart->curves.items[index].points) add_to_curve(chart, &chart->curves.items[index], row);
    }
    size_t left_out = 0;
    json_put(json, "ranks", integer(chart->ranks));
    json_open(json, "curves", '[');
    for (size_t i = 0; i < chart->curves.count; i++)
        if (chart->curves.items[i].points)
            put_curve(json, &chart->curves.items[i]);
        else
            left_out++;
    json_close(json, ']');
    json_put(json, "left_out", count_of(left_out));
    return true;
}

bool answer_losses(PageRequest *request, Error *error) {
    Interval all = {INT64_MAX, 0};
    const Member *members = request->run->members.items;
    for (const Member *member = members; member < members + request->run->capture_count; member++) {
        Interval steps = selected_tensor_steps(request, member);
        if (interval_length(steps)) all = (Interval){min_i64(all.start, steps.start), max_i64(all.end, steps.end)};
    }
    bool has_tensors = all.start < all.end;
    json_flag(&request->answer, "has_tensors", has_tensors);
    json_put(&request->answer, "empty", word(NEEDS_TENSORS));
    Question question = request->question;
    question.selection.steps = all;
    question.steps_per_group = has_tensors ? (interval_length(all) - 1) / BINS + 1 : 1;
    Table losses = {0};
    bool done = (!has_tensors ||
                 run_views(request->run, &question, &(Request){.view = &losses_view, .result = &losses}, 1, error)) &&
                put_curves(&request->answer, &(LossChart){.arena = &request->arena}, &losses);
    table_free(&losses);
    return done;
}
