#include "analyze/core/all_views.h"
#include "model/args.h"

static const Column columns[] = {
    {"module", UNIT_TEXT, FOLD_KEY, "the path from the outermost module; a module's times include those inside it"},
    {"depth", UNIT_COUNT, FOLD_FIRST, "0 for an outermost module"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how often its forward ran"},
    {"forward_ns", UNIT_DURATION, FOLD_SUM, "CPU time in its forward"},
    {"backward_ns", UNIT_DURATION, FOLD_SUM, "CPU time in the backward pass of the operators that its forward ran"},
    {"forward_device_ns", UNIT_DURATION, FOLD_SUM, "GPU time of the kernels and copies that its forward launched"},
    {"backward_device_ns", UNIT_DURATION, FOLD_SUM, "GPU time of those that its backward pass launched"},
};

typedef struct {
    uint32_t outer; // the module around it, or NO_ROW
    int64_t depth, calls, forward, backward, forward_device, backward_device;
} Module;

typedef struct {
    Scope *scope;
    Interner paths;
    VEC(Module) modules;
    uint32_t *module_of; // by span: the innermost module around it
    IntMap makers;       // autograd sequence number -> the module whose operator made that node
    ArgPlace *autograd_ids;
    bool has_device, has_backward;
} ModuleTree;

static bool enter_module(ModuleTree *tree, uint32_t row) {
    Scope *scope = tree->scope;
    uint32_t outer = tree->module_of[row], *index = &tree->module_of[row];
    Str name = span_name(scope->capture, row);
    const char *space = str_find(name, " ");
    scope->text.count = 0;
    if (outer < interner_count(&tree->paths))
        TRY(buffer_format(scope->arena, &scope->text, "%s/", interned(&tree->paths, outer).data));
    TRY(buffer_add(scope->arena, &scope->text, space ? str(space + 1) : name) &&
        intern(scope->arena, &tree->paths, buffer_str(&scope->text), index) &&
        vec_cover(scope->arena, &tree->modules, *index));
    Module *module = &tree->modules.items[*index];
    module->outer = outer;
    module->depth = outer >= tree->modules.count ? 0 : tree->modules.items[outer].depth + 1;
    if (scope_has_span(scope, row)) {
        module->calls++;
        module->forward = add_capped(module->forward, span_duration(scope->capture, row));
    }
    return true;
}

static int64_t autograd_id(const ModuleTree *tree, uint32_t row) {
    const Capture *capture = tree->scope->capture;
    return parse_integer(arg_value(capture, row, tree->autograd_ids[capture->spans.label.items[row]]));
}

static bool in_backward(const Capture *capture, uint32_t row) {
    while (row != NO_ROW && span_role(capture, row) != ROLE_BACKWARD) row = span_parent(capture, row);
    return row != NO_ROW;
}

static bool walk_forward(ModuleTree *tree, const uint32_t *callers) {
    const Capture *capture = tree->scope->capture;
    for (size_t i = 0; i < capture->order.count; i++) {
        uint32_t row = capture->order.items[i];
        tree->module_of[row] = callers[row] == NO_ROW ? NO_ROW : tree->module_of[callers[row]];
        if (span_role(capture, row) == ROLE_MODULE) TRY(enter_module(tree, row));
        // Operators that make no node show the next number too, so the last one with a number is its maker.
        if (span_kind(capture, row) == KIND_OPERATOR && autograd_id(tree, row) != UNKNOWN && !in_backward(capture, row))
            TRY(int_map_put(tree->scope->arena, &tree->makers, autograd_id(tree, row), tree->module_of[row]));
    }
    return true;
}

static void add_to_modules(ModuleTree *tree, const int64_t *device, uint32_t row) {
    const Capture *capture = tree->scope->capture;
    Module *modules = tree->modules.items;
    if (!modules) return;
    if (is_device_work(span_kind(capture, row)) && span_launch(capture, row) != NO_ROW) {
        tree->has_device = true;
        for (uint32_t at = tree->module_of[span_launch(capture, row)]; at < tree->modules.count; at = modules[at].outer)
            modules[at].forward_device = add_capped(modules[at].forward_device, span_duration(capture, row));
    }
    if (span_role(capture, row) != ROLE_BACKWARD || span_kind(capture, row) != KIND_OPERATOR ||
        in_backward(capture, span_parent(capture, row)))
        return;
    for (uint32_t at = int_map_get(&tree->makers, autograd_id(tree, row)); at < tree->modules.count;
         at = modules[at].outer) {
        tree->has_backward = true;
        modules[at].backward = add_capped(modules[at].backward, span_duration(capture, row));
        modules[at].backward_device = add_capped(modules[at].backward_device, device[row]);
    }
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const U32Vec *by_role = spans_by_role(scope->analysis);
    TRY(by_role);
    if (by_role[ROLE_MODULE].count == 0) return true;
    const uint32_t *callers = python_callers(scope->analysis);
    const int64_t *device = device_times(scope->analysis);
    ModuleTree tree = {.scope = scope,
                       .module_of = arena_new(scope->arena, uint32_t, span_count(capture)),
                       .autograd_ids = arena_new(scope->arena, ArgPlace, capture->labels.count)};
    TRY(callers && device && tree.module_of && tree.autograd_ids);
    for (size_t i = 0; i < capture->labels.count; i++)
        tree.autograd_ids[i] = arg_place(capture, &capture->labels.items[i], ARG_AUTOGRAD_ID);
    TRY(walk_forward(&tree, callers));
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (scope_has_span(scope, row)) add_to_modules(&tree, device, row);
    for (uint32_t i = 0; i < interner_count(&tree.paths) && tree.modules.items; i++) {
        const Module *module = &tree.modules.items[i];
        if (module->calls || module->backward)
            TRY(table_add(rows, text(interned(&tree.paths, i)), integer(module->depth), integer(module->calls),
                          integer(module->forward), tree.has_backward ? integer(module->backward) : NO_VALUE,
                          tree.has_device ? integer(module->forward_device) : NO_VALUE,
                          tree.has_device && tree.has_backward ? integer(module->backward_device) : NO_VALUE));
    }
    return true;
}

const View modules_view = {.name = "modules",
                           .help = "time for each nn.Module, forward and backward",
                           VIEW_COLUMNS(columns),
                           .order = "-forward_device_ns -forward_ns module",
                           .map = map,
                           .empty = "Modules need a trace with Python calls (with_stack=True in a current PyTorch)."};
