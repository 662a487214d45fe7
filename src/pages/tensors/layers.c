// One figure of the tensors of one role, as a heatmap of tensors by step.
#include "pages/tensors/tensor_grid.h"

enum { MOST_ROWS = 200, MOST_CELLS = 20000, MOST_COLUMNS = 200 };

typedef struct {
    Json *json;
    const Scope *scope;
    size_t group;
    bool *is_wanted;           // by tensor
    uint32_t *first_nonfinite; // by tensor: its value's row, or NO_ROW
    size_t wanted;
    U32Vec rows; // tensors
    Columns columns;
    const TensorValue **cells;
} Grid;

static bool choose_tensors(Grid *grid, LayersQuestion question) {
    const Capture *capture = grid->scope->capture;
    TRY((grid->is_wanted = arena_new(grid->scope->arena, bool, capture->tensors.count)) &&
        (grid->first_nonfinite = arena_new(grid->scope->arena, uint32_t, capture->tensors.count)));
    for (size_t i = 0; i < capture->tensors.count; i++) grid->first_nonfinite[i] = NO_ROW;
    bool has_group[GROUP_COUNT + 1] = {0};
    EACH_VALUE(value, capture) {
        if (value->figures == NO_ROW || !scope_has_tensor_value(grid->scope, value)) continue;
        grid->is_wanted[value->tensor] = has_group[group_of(&capture->tensors.items[value->tensor])] = true;
        uint32_t *first = &grid->first_nonfinite[value->tensor];
        if (*first == NO_ROW && has_nonfinite(&capture->tensor_figures.items[value->figures]))
            *first = (uint32_t)(value - capture->tensor_values.items);
    }
    grid->group = NO_GROUP;
    json_open(grid->json, "groups", '[');
    for (size_t group = 0; group < GROUP_COUNT; group++) {
        if (!has_group[group]) continue;
        json_put(grid->json, NULL, word(group_name(group)));
        if (grid->group == NO_GROUP || str_is(str(question.group), group_name(group))) grid->group = group;
    }
    json_close(grid->json, ']');
    json_put(grid->json, "group", word(group_name(grid->group)));
    for (size_t i = 0; i < capture->tensors.count; i++) {
        const Tensor *tensor = &capture->tensors.items[i];
        grid->is_wanted[i] &=
            grid->group != NO_GROUP && group_of(tensor) == grid->group &&
            (!question.filter || strcasestr(capture_text(capture, tensor->name).data, question.filter));
        grid->wanted += grid->is_wanted[i];
    }
    return true;
}

// Of neighbours that have to share a row, the first to turn non-finite has it, or else the first.
static bool choose_rows(Grid *grid, size_t most) {
    size_t stride = grid->wanted ? (grid->wanted - 1) / most + 1 : 1, seen = 0;
    for (uint32_t i = 0; i < grid->scope->capture->tensors.count; i++) {
        if (!grid->is_wanted[i]) continue;
        if (seen++ % stride == 0)
            TRY(vec_push(grid->scope->arena, &grid->rows, i));
        else if (grid->first_nonfinite[i] < grid->first_nonfinite[vec_last(&grid->rows)])
            vec_last(&grid->rows) = i;
    }
    return true;
}

static bool fill_cells(Grid *grid) {
    const Capture *capture = grid->scope->capture;
    size_t *places = arena_new(grid->scope->arena, size_t, capture->tensors.count); // of rows, plus one
    grid->cells = arena_new(grid->scope->arena, const TensorValue *, grid->rows.count * grid->columns.count);
    TRY(places && grid->cells);
    for (size_t i = 0; i < grid->rows.count; i++) places[grid->rows.items[i]] = i + 1;
    EACH_VALUE(value, capture) {
        uint32_t column = grid->columns.of_save[value->save];
        if (places[value->tensor] && column != NO_ROW)
            grid->cells[(places[value->tensor] - 1) * grid->columns.count + column] = value;
    }
    return true;
}

static TensorFigures figures_at(const Grid *grid, size_t cell) {
    return grid->cells[cell] ? figures_of_value(grid->scope->capture, grid->cells[cell]) : no_figures();
}

static size_t put_figure_names(const Grid *grid, const char *wanted) {
    size_t chosen = LAYER_FIGURES, cells = grid->rows.count * grid->columns.count;
    json_open(grid->json, "figures", '[');
    for (size_t figure = 0; figure < LAYER_FIGURES; figure++) {
        size_t cell = 0;
        while (cell < cells && !isfinite(figure_of(grid->scope, grid->cells[cell], figure))) cell++;
        if (cell == cells) continue;
        json_put(grid->json, NULL, word(figure_name(figure)));
        if (chosen == LAYER_FIGURES || str_is(str(wanted), figure_name(figure))) chosen = figure;
    }
    json_close(grid->json, ']');
    chosen %= LAYER_FIGURES;
    json_put(grid->json, "figure", word(figure_name(chosen)));
    return chosen;
}

static void put_row(const Grid *grid, size_t row, size_t figure) {
    Json *json = grid->json;
    size_t first = row * grid->columns.count;
    json_open(json, NULL, '{');
    json_put(json, "name", scope_text(grid->scope, grid->scope->capture->tensors.items[grid->rows.items[row]].name));
    json_open(json, "values", '[');
    for (size_t i = 0; i < grid->columns.count; i++)
        json_rounded(json, figure_of(grid->scope, grid->cells[first + i], figure));
    json_close(json, ']');
    json_open(json, "nonfinite", '[');
    for (size_t i = 0; i < grid->columns.count; i++) {
        TensorFigures figures = figures_at(grid, first + i);
        if (has_nonfinite(&figures)) json_put(json, NULL, count_of(i));
    }
    json_close(json, ']');
    json_close(json, '}');
}

bool put_layers(Json *json, const Scope *scope, LayersQuestion question) {
    Grid grid = {json, scope};
    TRY(choose_tensors(&grid, question) && choose_rows(&grid, question.most_rows));
    size_t most_columns = min_size(question.most_cells / (grid.rows.count + 1) + 1, MOST_COLUMNS);
    TRY(put_columns(json, scope, grid.is_wanted, question.wants_validation, most_columns, &grid.columns) &&
        fill_cells(&grid));
    size_t figure = put_figure_names(&grid, question.figure);
    json_put(json, "tensors", count_of(grid.wanted));
    json_open(json, "rows", '[');
    for (size_t row = 0; row < grid.rows.count; row++) put_row(&grid, row, figure);
    json_close(json, ']');
    return true;
}

static bool put_requested(void *context, const Scope *scope) {
    PageRequest *request = context;
    return put_layers(&request->answer, scope,
                      (LayersQuestion){request_text(request, "part"), request_text(request, "figure"),
                                       request_text(request, "filter"),
                                       str_is(str(request_text(request, "mode")), "eval"), MOST_ROWS, MOST_CELLS});
}

bool answer_layers(PageRequest *request, Error *error) {
    return visit_drawn_capture(request, put_requested, request, error);
}
