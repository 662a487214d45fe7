// One tensor over steps: its histograms and its reductions.
#include "pages/tensors/tensor_grid.h"

enum { MOST_COLUMNS = 200 };

static void put_histogram(Json *json, const Capture *capture, NumberRange histogram) {
    double total = 0;
    for (size_t i = 0; i < histogram.count; i++) total += capture->tensor_numbers.items[histogram.first + i];
    json_open(json, NULL, '[');
    for (size_t i = 0; total > 0 && i < histogram.count; i++)
        json_rounded(json, capture->tensor_numbers.items[histogram.first + i] / total);
    json_close(json, ']');
}

static void put_saves(Json *json, const Scope *scope, const TensorValue **values, const TensorFigures *figures,
                      size_t count) {
    json_open(json, "figures", '{');
    for (size_t figure = 0; figure < FIGURE_COUNT; figure++) {
        json_open(json, figure_name(figure), '[');
        for (size_t i = 0; i < count; i++) put_figure(json, figure_of(scope, values[i], figure));
        json_close(json, ']');
    }
    json_close(json, '}');
    json_open(json, "histograms", '[');
    for (size_t i = 0; i < count; i++) put_histogram(json, scope->capture, figures[i].histogram);
    json_close(json, ']');
    json_open(json, "nonfinite", '[');
    for (size_t i = 0; i < count; i++)
        if (has_nonfinite(&figures[i])) json_put(json, NULL, count_of(i));
    json_close(json, ']');
}

bool put_tensor(Json *json, const Scope *scope, const char *name, bool wants_validation, size_t most_columns) {
    const Capture *capture = scope->capture;
    size_t index = 0;
    while (index < capture->tensors.count && !str_is(capture_text(capture, capture->tensors.items[index].name), name))
        index++;
    if (index == capture->tensors.count) return true;
    const Tensor *tensor = &capture->tensors.items[index];
    bool *is_wanted = arena_new(scope->arena, bool, capture->tensors.count);
    TRY(is_wanted);
    is_wanted[index] = true;
    Columns columns;
    TRY(put_columns(json, scope, is_wanted, wants_validation, most_columns, &columns));
    TensorFigures *figures = arena_new(scope->arena, TensorFigures, columns.count);
    const TensorValue **values = arena_new(scope->arena, const TensorValue *, columns.count);
    TRY(figures && values);
    TensorValue last = {0};
    EACH_VALUE(value, capture) {
        if (value->tensor != index || columns.of_save[value->save] == NO_ROW) continue;
        figures[columns.of_save[value->save]] = figures_of_value(capture, value);
        values[columns.of_save[value->save]] = value;
        last = *value;
    }
    json_put(json, "name", word(name));
    json_put(json, "group", word(group_name(group_of(tensor))));
    json_put(json, "shape", scope_text(scope, last.shape));
    json_put(json, "dtype", word(dtype_name(last.dtype)));
    put_saves(json, scope, values, figures, columns.count);
    return true;
}

static bool put_requested(void *context, const Scope *scope) {
    PageRequest *request = context;
    return put_tensor(&request->answer, scope, request_text(request, "name"),
                      str_is(str(request_text(request, "mode")), "eval"), MOST_COLUMNS);
}

bool answer_tensor(PageRequest *request, Error *error) {
    if (!request_text(request, "name")) return fail(error, "name a tensor");
    return visit_drawn_capture(request, put_requested, request, error);
}
