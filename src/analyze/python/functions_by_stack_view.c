// The tree of Python calls in each phase, merged over the ranks: what a flame graph draws. As in the `functions` view
// it comes from profiles, or else from samples, or else from traced calls.
#include "analyze/core/all_views.h"
#include "analyze/python/profiles.h"
#include "analyze/steps/loop.h"
#include "base/hash.h"
#include "base/search.h"

static const Column columns[] = {
    {"phase", UNIT_TEXT, FOLD_KEY,
     "input, forward, backward, update, eval, rest_of_loop, before_loop, after_loop, loader_workers, other_threads, or "
     "a profile's own; null if not known"},
    {"function", UNIT_TEXT, FOLD_FIRST, "the innermost function of the stack"},
    {"file", UNIT_TEXT, FOLD_FIRST, "its source file"},
    {"line", UNIT_ID, FOLD_FIRST, "where it starts"},
    {"depth", UNIT_COUNT, FOLD_FIRST, "how many callers it has"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "the time in it and in the functions that it called"},
    {"self_ns", UNIT_DURATION, FOLD_SUM, "the time in it alone"},
    {"in_loop", UNIT_FLAG, FOLD_KEY, "the phase is a part of the training loop"},
    {"user_code", UNIT_FLAG, FOLD_FIRST, "it is not part of Python or of a library"},
    {"id", UNIT_ID, FOLD_KEY, "names the stack, in all phases and on all ranks"},
    {"caller_id", UNIT_ID, FOLD_FIRST, "the id of the stack without this function; null at depth 0"},
};

// Small enough for a JSON reader that has only doubles.
#define ID_MASK ((UINT64_C(1) << 53) - 1)

typedef struct {
    int64_t id;
    uint32_t caller, frame, depth;
} CallNode;

typedef struct {
    const char *name; // NULL when unknown
    bool is_in_loop;
    I64Vec self; // by node
} PhaseTimes;

typedef struct {
    Scope *scope;
    VEC(CallNode) nodes; // callers first
    IntMap node_of_id;
    VEC(PhaseTimes) phases;
    uint64_t *frame_hashes; // 0 until known
    uint32_t *node_of_stack;
} CallTree;

// A function is the same at all its lines.
static uint64_t hash_function(const Capture *capture, const Frame *frame) {
    Str name = capture_text(capture, frame->function), file = capture_text(capture, frame->file);
    uint64_t parts[] = {hash_bytes(name.data, name.length), hash_bytes(file.data, file.length), frame->first_line,
                        frame->flags & FRAME_USER};
    return hash_bytes(parts, sizeof parts);
}

static bool find_node(CallTree *tree, uint32_t caller, uint32_t frame, uint32_t *node) {
    const Capture *capture = tree->scope->capture;
    uint64_t *function = &tree->frame_hashes[frame];
    if (!*function) *function = hash_function(capture, &capture->frames.items[frame]);
    const CallNode *outer = caller < tree->nodes.count ? &tree->nodes.items[caller] : NULL;
    uint64_t parts[] = {*function, outer ? (uint64_t)outer->id : UINT64_MAX};
    CallNode fresh = {(int64_t)(hash_bytes(parts, sizeof parts) & ID_MASK), caller, frame,
                      outer ? outer->depth + 1 : 0};
    *node = int_map_get(&tree->node_of_id, fresh.id);
    if (*node != NO_ROW) return true;
    *node = (uint32_t)tree->nodes.count;
    return int_map_put(tree->scope->arena, &tree->node_of_id, fresh.id, *node) &&
           vec_push(tree->scope->arena, &tree->nodes, fresh);
}

static bool place_stacks(CallTree *tree) {
    const Capture *capture = tree->scope->capture;
    TRY(tree->node_of_stack = arena_new(tree->scope->arena, uint32_t, capture->stacks.count));
    for (size_t i = 0; i < capture->stacks.count; i++) {
        const Stack *stack = &capture->stacks.items[i];
        TRY(find_node(tree, stack->caller == NO_ROW ? NO_ROW : tree->node_of_stack[stack->caller], stack->frame,
                      &tree->node_of_stack[i]));
    }
    return true;
}

// Phases are told apart by the address of their names. Two with one text fold into the same rows.
static bool add_time(CallTree *tree, PhaseTimes phase, uint32_t node, int64_t time) {
    size_t index = 0;
    while (index < tree->phases.count && tree->phases.items[index].name != phase.name) index++;
    if (index == tree->phases.count) TRY(vec_push(tree->scope->arena, &tree->phases, phase));
    I64Vec *self = &tree->phases.items[index].self;
    TRY(vec_cover(tree->scope->arena, self, node));
    self->items[node] = add_capped(self->items[node], time);
    return true;
}

static const char *phase_in_loop(const Capture *capture, const Loop *loop, int64_t time) {
    if (intervals_hold(&loop->evaluation, time)) return "eval";
    size_t after = FIRST_WHERE(at, 0, loop->phases.count, span_start(capture, loop->phases.items[at]) > time);
    bool is_inside = after && time < span_end(capture, loop->phases.items[after - 1]);
    Role role = is_inside ? span_role(capture, loop->phases.items[after - 1]) : ROLE_NONE;
    if (is_input(role)) return "input";
    if (is_forward(role)) return "forward";
    return role == ROLE_BACKWARD ? "backward" : role == ROLE_UPDATE ? "update" : "rest_of_loop";
}

static PhaseTimes phase_at(const Scope *scope, uint32_t track, int64_t time) {
    const Loop *loop = scope->analysis->loop;
    if (scope->capture->tracks.items[track].kind == TRACK_WORKER) return (PhaseTimes){"loader_workers"};
    if (loop->steps.count == 0) return (PhaseTimes){0};
    if (track != loop->track) return (PhaseTimes){"other_threads"};
    if (!interval_holds(loop->time, time)) return (PhaseTimes){time < loop->time.start ? "before_loop" : "after_loop"};
    return (PhaseTimes){phase_in_loop(scope->capture, loop, time), true};
}

static bool add_profiles(CallTree *tree, bool *any) {
    const Capture *capture = tree->scope->capture;
    const bool *selected = selected_profiles(tree->scope);
    TRY(selected);
    for (size_t i = 0; i < capture->profile_stacks.count; i++) {
        const ProfileStack *weight = &capture->profile_stacks.items[i];
        if (!selected[weight->profile] || weight->stack == NO_ROW) continue;
        StringId phase = capture->profiles.items[weight->profile].phase;
        TRY(add_time(tree, (PhaseTimes){phase ? capture_text(capture, phase).data : NULL},
                     tree->node_of_stack[weight->stack], weight->time));
        *any = true;
    }
    return true;
}

static bool add_samples(CallTree *tree) {
    const Capture *capture = tree->scope->capture;
    for (size_t i = 0; i < capture->samples.count; i++) {
        const Sample *sample = &capture->samples.items[i];
        if (sample->stack != NO_ROW && interval_holds(scope_window(tree->scope), sample->time))
            TRY(add_time(tree, phase_at(tree->scope, sample->track, sample->time), tree->node_of_stack[sample->stack],
                         sample->weight));
    }
    return true;
}

typedef struct {
    int64_t end;
    uint32_t node;
} OpenCall;

typedef struct {
    VEC(OpenCall) open;
    int64_t now;
    uint32_t track;
} CallSweep;

// Gives the time up to `time` to the innermost call that was open at each moment.
static bool sweep_to(CallTree *tree, CallSweep *sweep, int64_t time) {
    while (sweep->open.count) {
        OpenCall call = vec_last(&sweep->open);
        Interval own = interval_clip((Interval){sweep->now, min_i64(call.end, time)}, scope_window(tree->scope));
        int64_t length = interval_length(own);
        if (length) TRY(add_time(tree, phase_at(tree->scope, sweep->track, own.start + length / 2), call.node, length));
        if (call.end > time) break;
        sweep->now = max_i64(sweep->now, call.end);
        sweep->open.count--;
    }
    sweep->now = time;
    return true;
}

static bool add_calls(CallTree *tree, uint32_t index) {
    const Capture *capture = tree->scope->capture;
    const Track *track = &capture->tracks.items[index];
    CallSweep sweep = {.track = index};
    for (size_t i = 0; i < track->count; i++) {
        uint32_t row = track_rows(capture, track)[i];
        const Label *label = span_label(capture, row);
        if (label->kind != KIND_PYTHON || label->stack == NO_ROW) continue;
        OpenCall call = {.end = span_end(capture, row)};
        TRY(sweep_to(tree, &sweep, span_start(capture, row)) &&
            find_node(tree, sweep.open.count ? vec_last(&sweep.open).node : NO_ROW,
                      capture->stacks.items[label->stack].frame, &call.node) &&
            vec_push(tree->scope->arena, &sweep.open, call));
    }
    return sweep_to(tree, &sweep, INT64_MAX);
}

static bool add_rows(const CallTree *tree, const PhaseTimes *phase, Table *rows) {
    Scope *scope = tree->scope;
    const CallNode *nodes = tree->nodes.items;
    int64_t *totals = arena_new(scope->arena, int64_t, phase->self.count);
    TRY(totals);
    for (size_t i = phase->self.count; i-- > 0;) {
        totals[i] = add_capped(totals[i], phase->self.items[i]);
        if (nodes[i].caller != NO_ROW) totals[nodes[i].caller] = add_capped(totals[nodes[i].caller], totals[i]);
    }
    for (size_t i = 0; i < phase->self.count; i++) {
        const Frame *frame = &scope->capture->frames.items[nodes[i].frame];
        if (totals[i])
            TRY(table_add(rows, word(phase->name), text(capture_text(scope->capture, frame->function)),
                          scope_text(scope, frame->file), frame->first_line ? integer(frame->first_line) : NO_VALUE,
                          integer(nodes[i].depth), integer(totals[i]), integer(phase->self.items[i]),
                          integer(phase->is_in_loop), integer(frame->flags & FRAME_USER), integer(nodes[i].id),
                          nodes[i].caller == NO_ROW ? NO_VALUE : integer(nodes[nodes[i].caller].id)));
    }
    arena_release(scope->arena, totals);
    return true;
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    if (capture->frames.count == 0) return true;
    CallTree tree = {.scope = scope, .frame_hashes = arena_new(scope->arena, uint64_t, capture->frames.count)};
    bool has_profile = false;
    TRY(tree.frame_hashes && find_loop(scope->analysis) && place_stacks(&tree) && add_profiles(&tree, &has_profile));
    if (!has_profile) TRY(add_samples(&tree));
    for (uint32_t i = 0; i < capture->tracks.count && !has_profile && !capture->samples.count; i++)
        TRY(add_calls(&tree, i));
    for (size_t i = 0; i < tree.phases.count; i++) TRY(add_rows(&tree, &tree.phases.items[i], rows));
    return true;
}

const View functions_by_stack_view = {
    .name = "functions_by_stack",
    .help = "Python time for each call stack in each phase, as a flame graph draws it",
    VIEW_COLUMNS(columns),
    .order = "depth -total_ns",
    .map = map,
    .empty = "This needs a recording, a Python profile, or a trace from torch.profiler with with_stack=True."};
