#include "analyze/core/all_views.h"

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"name", UNIT_TEXT, FOLD_KEY, "the runtime call"},
    {"nodes", UNIT_COUNT, FOLD_KEY, "kernels, copies and memsets in one launch"},
    {"launches", UNIT_COUNT, FOLD_SUM, "how often a graph of that size was launched"},
    {"host_ns", UNIT_DURATION, FOLD_SUM, "CPU time in the launch calls"},
    {"device_ns", UNIT_DURATION, FOLD_SUM, "GPU time of the graph's nodes"},
};

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const U32Vec *by_role = spans_by_role(scope->analysis);
    const int64_t *device = device_times(scope->analysis);
    uint32_t *nodes = arena_new(scope->arena, uint32_t, span_count(capture));
    TRY(by_role && device && nodes);
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (span_launch(capture, row) != NO_ROW && is_device_work(span_kind(capture, row)))
            nodes[span_launch(capture, row)]++;
    for (size_t i = 0; i < by_role[ROLE_GRAPH_LAUNCH].count; i++) {
        uint32_t row = by_role[ROLE_GRAPH_LAUNCH].items[i];
        if (scope_has_span(scope, row))
            TRY(table_add(rows, scope_rank(scope), text(span_name(capture, row)),
                          nodes[row] ? integer(nodes[row]) : NO_VALUE, integer(1), integer(span_duration(capture, row)),
                          nodes[row] ? integer(device[row]) : NO_VALUE));
    }
    return true;
}

const View graphs_view = {.name = "graphs",
                          .help = "CUDA and HIP graph launches",
                          VIEW_COLUMNS(columns),
                          .order = "rank -device_ns nodes",
                          .map = map,
                          .empty = "The trace has no graph launches."};
