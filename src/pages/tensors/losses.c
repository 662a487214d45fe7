// The losses and the other scalars over steps, a curve for each mode. A point is the mean over the selected ranks and
// over a bin of steps, with the lowest and the highest value. A validation pass falls into one bin as a whole.
#include "pages/tensors/tensor_grid.h"

enum { BINS = 400, MOST_CURVES = 24 };

typedef struct {
    int64_t first, last; // steps
    double sum, low, high;
    size_t finite, nonfinite;
} Bin;

typedef struct {
    const char *name;
    TensorRole role;
    TensorMode mode;
    int64_t capture;
    int64_t first_nonfinite, nonfinite_rank;
    Bin *bins; // NULL for a curve that there was no room for
} Curve;

typedef struct {
    Arena *arena;
    Interval steps;
    int64_t per_bin;
    Interner keys;
    VEC(Curve) curves;
    size_t kept[2]; // of scalars and of losses, so that neither crowds the other out
    size_t ranks;
    int64_t last_rank;
} Chart;

static bool find_curve(Chart *chart, const Scope *scope, const Tensor *tensor, TensorMode mode, uint32_t *index) {
    Str name = capture_text(scope->capture, tensor->name);
    int64_t capture = scope->analysis->number;
    const char *key = text_format(scope->arena, "%d %lld %s", (int)mode, (long long)capture, name.data);
    TRY(key && intern(chart->arena, &chart->keys, str(key), index));
    if (*index < chart->curves.count) return true;
    Curve curve = {text_copy(chart->arena, name), tensor->role, mode, capture, UNKNOWN};
    if (chart->kept[tensor->role == TENSOR_LOSS]++ < MOST_CURVES) TRY(curve.bins = arena_new(chart->arena, Bin, BINS));
    return curve.name && vec_push(chart->arena, &chart->curves, curve);
}

static void add_to_curve(Curve *curve, Bin *bin, int64_t rank, int64_t step, const TensorFigures *figures) {
    if (!has_nonfinite(figures) && !isfinite(figures->mean)) return;
    if (!bin->finite && !bin->nonfinite) *bin = (Bin){step, step, .low = NAN, .high = NAN};
    bin->first = min_i64(bin->first, step);
    bin->last = max_i64(bin->last, step);
    if (has_nonfinite(figures)) {
        bin->nonfinite++;
        if (curve->first_nonfinite == UNKNOWN || step < curve->first_nonfinite)
            curve->first_nonfinite = step, curve->nonfinite_rank = rank;
        return;
    }
    bin->finite++;
    bin->sum += figures->mean;
    bin->low = fmin(bin->low, figures->mean);
    bin->high = fmax(bin->high, figures->mean);
}

// Within a pass, the step and the mode's own step rise together.
static bool continues_pass(const TensorSave *start, const TensorSave *save) {
    return start && start->mode == MODE_EVAL && save->mode == MODE_EVAL && save->mode_step != UNKNOWN &&
           start->mode_step != UNKNOWN && save->step - start->step == save->mode_step - start->mode_step;
}

static bool has_training(const Capture *capture) {
    for (size_t i = 0; i < capture->tensor_saves.count; i++)
        if (is_training_mode(capture->tensor_saves.items[i].mode)) return true;
    return false;
}

static bool add_capture(void *context, const Scope *scope) {
    Chart *chart = context;
    const Capture *capture = scope->capture;
    uint32_t *places = arena_new(scope->arena, uint32_t, capture->tensors.count * MODE_END); // of curves, plus one
    TRY(places);
    bool joins_passes = has_training(capture), is_seen = false;
    const TensorSave *start = NULL;
    EACH_VALUE(value, capture) {
        const Tensor *tensor = &capture->tensors.items[value->tensor];
        const TensorSave *save = &capture->tensor_saves.items[value->save];
        if (!is_curve(tensor) || !scope_has_tensor_value(scope, value)) continue;
        uint32_t *place = &places[(size_t)value->tensor * MODE_END + save->mode];
        if (!*place) {
            TRY(find_curve(chart, scope, tensor, save->mode, place));
            ++*place;
        }
        if (!joins_passes || !continues_pass(start, save)) start = save;
        Curve *curve = &chart->curves.items[*place - 1];
        TensorFigures figures = figures_of_value(capture, value);
        int64_t bin = min_i64(max_i64(start->step - chart->steps.start, 0) / chart->per_bin, BINS - 1);
        if (curve->bins) add_to_curve(curve, &curve->bins[bin], scope->analysis->rank, save->step, &figures);
        is_seen = true;
    }
    if (!is_seen) return true;
    chart->ranks += !chart->ranks || chart->last_rank != scope->analysis->rank;
    chart->last_rank = scope->analysis->rank;
    return true;
}

static void put_curve(Json *json, const Curve *curve) {
    json_open(json, NULL, '{');
    json_put(json, "name", word(curve->name));
    json_flag(json, "is_loss", curve->role == TENSOR_LOSS);
    json_put(json, "mode", word(tensor_mode_name(curve->mode)));
    json_put(json, "capture", integer(curve->capture));
    json_put(json, "first_nonfinite", integer(curve->first_nonfinite));
    json_put(json, "nonfinite_rank", curve->first_nonfinite == UNKNOWN ? NO_VALUE : integer(curve->nonfinite_rank));
    json_open(json, "points", '[');
    for (const Bin *bin = curve->bins; bin < curve->bins + BINS; bin++) {
        if (!bin->finite && !bin->nonfinite) continue;
        json_open(json, NULL, '[');
        json_put(json, NULL, integer(bin->first));
        json_put(json, NULL, integer(bin->last));
        json_put(json, NULL, count_of(bin->nonfinite));
        put_figure(json, bin->finite ? bin->sum / (double)bin->finite : NAN);
        if (bin->low < bin->high) put_figure(json, bin->low), put_figure(json, bin->high);
        json_close(json, ']');
    }
    json_close(json, ']');
    json_close(json, '}');
}

bool answer_losses(Ask *ask, Error *error) {
    Chart chart = {.arena = &ask->arena, .steps = {INT64_MAX, 0}};
    Member *members = ask->run->members.items;
    for (const Member *member = members; member < members + ask->run->capture_count; member++) {
        Interval steps = selected_tensor_steps(ask, member);
        if (interval_length(steps))
            chart.steps = (Interval){min_i64(chart.steps.start, steps.start), max_i64(chart.steps.end, steps.end)};
    }
    bool has_tensors = chart.steps.start < chart.steps.end;
    chart.per_bin = has_tensors ? (interval_length(chart.steps) - 1) / BINS + 1 : 1;
    for (Member *member = members; member < members + ask->run->capture_count; member++)
        if (interval_length(selected_tensor_steps(ask, member)))
            TRY(visit_tensors(ask, member, add_capture, &chart, error));
    Json *json = &ask->answer;
    size_t left_out = 0;
    json_flag(json, "has_tensors", has_tensors);
    json_put(json, "empty", word(NEEDS_TENSORS));
    json_put(json, "ranks", count_of(chart.ranks));
    json_open(json, "curves", '[');
    for (const Curve *curve = chart.curves.items; curve < chart.curves.items + chart.curves.count; curve++)
        if (curve->bins)
            put_curve(json, curve);
        else
            left_out++;
    json_close(json, ']');
    json_put(json, "left_out", count_of(left_out));
    return true;
}
