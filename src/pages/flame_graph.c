// The Python stacks of one phase, merged over the selected ranks. As in the `functions` view they come from profiles,
// or else from samples, or else from traced calls.
#include "analyze/python/profiles.h"
#include "analyze/steps/loop.h"
#include "base/search.h"
#include "pages/ask.h"

// Functions under this share are left out.
#define LEAST_SHARE 0.0002

typedef struct {
    uint32_t caller, function;
} NodeKey;

typedef struct {
    NodeKey key;
    uint32_t depth;
    int64_t self, total, start, next_free;
} Node;

typedef struct {
    uint32_t name, file, line, is_users;
} FunctionKey;

typedef struct {
    Arena *arena;
    const char *wanted;
    Interner texts, functions, node_keys, phases;
    VEC(Node) nodes; // callers first
    I64Vec phase_times;
    int64_t total;

    // Of the capture being read: numbers in `functions` and `nodes`, plus one once known.
    Scope *scope;
    uint32_t *function_of_frame, *node_of_stack;
} Flame;

static bool find_node(Flame *flame, uint32_t caller, uint32_t frame_row, uint32_t *node) {
    const Capture *capture = flame->scope->capture;
    uint32_t *function = &flame->function_of_frame[frame_row];
    if (!*function) {
        const Frame *frame = &capture->frames.items[frame_row];
        FunctionKey key = {.line = frame->first_line, .is_users = frame->flags & FRAME_USER};
        TRY(intern(flame->arena, &flame->texts, capture_text(capture, frame->function), &key.name) &&
            intern(flame->arena, &flame->texts, capture_text(capture, frame->file), &key.file) &&
            intern(flame->arena, &flame->functions, KEY_OF(key), function));
        ++*function;
    }
    NodeKey key = {caller, *function - 1};
    TRY(intern(flame->arena, &flame->node_keys, KEY_OF(key), node));
    Node fresh = {.key = key, .depth = caller == NO_ROW ? 0 : flame->nodes.items[caller].depth + 1};
    return *node < flame->nodes.count || vec_push(flame->arena, &flame->nodes, fresh);
}

static bool place_stacks(Flame *flame) {
    const Capture *capture = flame->scope->capture;
    TRY(flame->node_of_stack = arena_new(flame->scope->arena, uint32_t, capture->stacks.count));
    for (size_t i = 0; i < capture->stacks.count; i++) {
        const Stack *stack = &capture->stacks.items[i];
        TRY(find_node(flame, stack->caller == NO_ROW ? NO_ROW : flame->node_of_stack[stack->caller], stack->frame,
                      &flame->node_of_stack[i]));
    }
    return true;
}

static bool count_in(Flame *flame, const char *phase, uint32_t node, int64_t time) {
    uint32_t index;
    TRY(intern(flame->arena, &flame->phases, str(phase), &index) &&
        vec_cover(flame->arena, &flame->phase_times, index));
    flame->phase_times.items[index] = add_capped(flame->phase_times.items[index], time);
    if (strcmp(phase, flame->wanted) != 0) return true;
    flame->nodes.items[node].self = add_capped(flame->nodes.items[node].self, time);
    flame->total = add_capped(flame->total, time);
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

static bool count_moment(Flame *flame, uint32_t track, int64_t when, uint32_t node, int64_t time) {
    const Capture *capture = flame->scope->capture;
    const Loop *loop = flame->scope->analysis->loop;
    TRY(count_in(flame, "all", node, time));
    if (capture->tracks.items[track].kind == TRACK_WORKER) return count_in(flame, "loader_workers", node, time);
    if (loop->steps.count == 0) return true;
    if (track != loop->track) return count_in(flame, "other_threads", node, time);
    if (!interval_holds(loop->time, when))
        return count_in(flame, when < loop->time.start ? "before_loop" : "after_loop", node, time);
    return count_in(flame, "loop", node, time) && count_in(flame, phase_in_loop(capture, loop, when), node, time);
}

static bool add_profiles(Flame *flame, bool *any) {
    const Capture *capture = flame->scope->capture;
    const bool *selected = selected_profiles(flame->scope);
    TRY(selected);
    for (size_t i = 0; i < capture->profile_stacks.count; i++) {
        const ProfileStack *weight = &capture->profile_stacks.items[i];
        if (!selected[weight->profile] || weight->stack == NO_ROW) continue;
        uint32_t node = flame->node_of_stack[weight->stack];
        StringId phase = capture->profiles.items[weight->profile].phase;
        TRY(count_in(flame, "all", node, weight->time) &&
            (!phase || count_in(flame, capture_text(capture, phase).data, node, weight->time)));
        *any = true;
    }
    return true;
}

static bool add_samples(Flame *flame) {
    const Capture *capture = flame->scope->capture;
    for (size_t i = 0; i < capture->samples.count; i++) {
        const Sample *sample = &capture->samples.items[i];
        if (sample->stack != NO_ROW && interval_holds(scope_window(flame->scope), sample->time))
            TRY(count_moment(flame, sample->track, sample->time, flame->node_of_stack[sample->stack], sample->weight));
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
} Sweep;

// Gives the time up to `time` to the innermost call that was open at each moment.
static bool sweep_to(Flame *flame, Sweep *sweep, int64_t time) {
    while (sweep->open.count) {
        OpenCall call = vec_last(&sweep->open);
        Interval own = interval_clip((Interval){sweep->now, min_i64(call.end, time)}, scope_window(flame->scope));
        int64_t length = interval_length(own);
        if (length) TRY(count_moment(flame, sweep->track, own.start + length / 2, call.node, length));
        if (call.end > time) break;
        sweep->now = max_i64(sweep->now, call.end);
        sweep->open.count--;
    }
    sweep->now = time;
    return true;
}

static bool add_calls(Flame *flame, uint32_t index) {
    const Capture *capture = flame->scope->capture;
    const Track *track = &capture->tracks.items[index];
    Sweep sweep = {.track = index};
    for (size_t i = 0; i < track->count; i++) {
        uint32_t row = track_rows(capture, track)[i];
        const Label *label = span_label(capture, row);
        if (label->kind != KIND_PYTHON || label->stack == NO_ROW) continue;
        OpenCall call = {.end = span_end(capture, row)};
        TRY(sweep_to(flame, &sweep, span_start(capture, row)) &&
            find_node(flame, sweep.open.count ? vec_last(&sweep.open).node : NO_ROW,
                      capture->stacks.items[label->stack].frame, &call.node) &&
            vec_push(flame->scope->arena, &sweep.open, call));
    }
    return sweep_to(flame, &sweep, INT64_MAX);
}

static bool add_capture(void *context, Member *member, Scope *scope) {
    Flame *flame = context;
    const Capture *capture = scope->capture;
    if (member->rank == UNKNOWN || capture->frames.count == 0) return true;
    flame->scope = scope;
    bool has_profile = false;
    TRY((flame->function_of_frame = arena_new(scope->arena, uint32_t, capture->frames.count)) &&
        find_loop(scope->analysis) && place_stacks(flame) && add_profiles(flame, &has_profile));
    if (has_profile || capture->samples.count) return has_profile || add_samples(flame);
    for (uint32_t i = 0; i < capture->tracks.count; i++) TRY(add_calls(flame, i));
    return true;
}

static int compare_nodes(const void *left, const void *right) {
    const Node *a = *(Node *const *)left, *b = *(Node *const *)right;
    if (a->depth != b->depth) return COMPARE(a->depth, b->depth);
    return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(a, b);
}

static void put_node(Json *json, const Flame *flame, const Node *node) {
    FunctionKey function;
    memcpy(&function, interned(&flame->functions, node->key.function).data, sizeof function);
    Value values[] = {integer(node->depth),
                      integer(node->start),
                      integer(node->total),
                      integer(node->self),
                      text(interned(&flame->texts, function.name)),
                      text_or_null(interned(&flame->texts, function.file)),
                      function.line ? integer(function.line) : NO_VALUE,
                      integer(function.is_users)};
    json_open(json, NULL, '[');
    for (size_t i = 0; i < COUNT_OF(values); i++) json_put(json, NULL, values[i]);
    json_close(json, ']');
}

// Under each caller the longest comes first.
static bool put_nodes(Json *json, Flame *flame) {
    VEC(Node *) shown = {0};
    Node *nodes = flame->nodes.items;
    for (size_t i = flame->nodes.count; i-- > 0;) {
        Node *node = &nodes[i];
        node->total = add_capped(node->total, node->self);
        if (node->key.caller != NO_ROW)
            nodes[node->key.caller].total = add_capped(nodes[node->key.caller].total, node->total);
        if ((double)node->total > LEAST_SHARE * (double)flame->total) TRY(vec_push(flame->arena, &shown, node));
    }
    vec_sort(&shown, compare_nodes);
    int64_t next_root = 0;
    json_open(json, "nodes", '[');
    for (size_t i = 0; i < shown.count; i++) {
        Node *node = shown.items[i];
        int64_t *next_free = node->key.caller == NO_ROW ? &next_root : &nodes[node->key.caller].next_free;
        node->start = node->next_free = *next_free;
        *next_free = add_capped(*next_free, node->total);
        put_node(json, flame, node);
    }
    json_close(json, ']');
    return true;
}

bool answer_flame(Ask *ask, Error *error) {
    Json *json = &ask->answer;
    const char *wanted = ask_text(ask, "phase");
    Flame flame = {.arena = &ask->arena, .wanted = wanted ? wanted : "loop"};
    TRY(ask_visit(ask, add_capture, &flame, error));
    if (!wanted && flame.total == 0) {
        flame = (Flame){.arena = &ask->arena, .wanted = "all"};
        TRY(ask_visit(ask, add_capture, &flame, error));
    }
    json_put(json, "phase", word(flame.wanted));
    json_put(json, "total", integer(flame.total));
    json_open(json, "phases", '{');
    for (uint32_t i = 0; i < flame.phase_times.count; i++)
        json_put(json, interned(&flame.phases, i).data, integer(flame.phase_times.items[i]));
    json_close(json, '}');
    return put_nodes(json, &flame);
}
