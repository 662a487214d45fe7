// What the charts of saved tensors share. Those of layers draw one capture, at as many of its saves as there is room
// for. Saves are chosen and never merged, and each figure is a cell of the `tensors` view.
#pragma once

#include "analyze/tensors/saved_tensors.h"
#include "pages/request.h"

#define EACH_VALUE(value, capture)                                                                                     \
    for (const TensorValue *value = (capture)->tensor_values.items; /* NOLINT(bugprone-macro-parentheses) */           \
         (value) < (capture)->tensor_values.items + (capture)->tensor_values.count; (value)++)

// Empty for a member that is not selected, or saved nothing in the selected steps.
Interval selected_tensor_steps(const PageRequest *request, const Member *member);

// The scope's arena lasts for the call.
typedef bool (*TensorVisitor)(void *context, const Scope *scope);
// The last capture of the lowest selected rank that has tensors, if there is one.
bool visit_drawn_capture(PageRequest *request, TensorVisitor visit, void *context, Error *error);

// Tensors are drawn together by role, in this order. NULL past the last.
const char *group_name(size_t group);
// NO_GROUP for a loss or a scalar.
size_t group_of(const Tensor *tensor);
enum { GROUP_COUNT = 6, NO_GROUP = GROUP_COUNT };

// Named as in the `tensors` view. Those that are never negative come first, and can be compared across layers.
enum { LAYER_FIGURES = 6, FIGURE_COUNT = 10 };
const char *figure_name(size_t figure);
// NAN for a null, and with no value.
double figure_of(const Scope *scope, const TensorValue *value, size_t figure);

void put_figure(Json *json, double value);

typedef struct {
    size_t count;
    uint32_t *of_save;     // its column; NO_ROW for one that is not drawn
    bool is_of_validation; // or of prediction
} Columns;

// Chooses evenly among the saves of the tensors that `is_wanted` marks, and keeps the first, the last and the first
// with a non-finite value. They are of training unless `wants_validation`, or else of the only sort that there is.
// Writes the members that all such charts have.
bool put_columns(Json *json, const Scope *scope, const bool *is_wanted, bool wants_validation, size_t most,
                 Columns *columns);

typedef struct {
    const char *group, *figure; // NULL for the first that has data
    const char *filter;         // a part of the names, or NULL
    bool wants_validation;
    size_t most_rows, most_cells;
} LayersQuestion;

// Each writes the members of an answer.
bool put_layers(Json *json, const Scope *scope, LayersQuestion question);
bool put_tensor(Json *json, const Scope *scope, const char *name, bool wants_validation, size_t most_columns);
