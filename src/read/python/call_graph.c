// cProfile says how much of a function's own time came through each caller, and nothing of the callers' callers.
// Further out, that time is shared among callers in proportion to the time of their calls, as gprof does.
#include "read/python/profile_builder.h"

// Less than one part in FINEST_SPLIT of the profile follows the likeliest caller alone, and less than one in
// FINEST_TRACE goes straight to the user's code. Together they bound the work on any graph.
enum { DEEPEST = 256, FINEST_SPLIT = 2000, FINEST_TRACE = 100000, MOST_CALLERS = 16 };

typedef struct {
    const ProfileCall *callers[MOST_CALLERS]; // the heaviest, first
    size_t caller_count;
    bool is_on_path;
    uint32_t way_out; // the caller on the widest way to the user's code, or NO_ROW
    int64_t width;    // the least time of a call on that way
} CallGraphNode;

typedef struct {
    ProfileBuilder *profiles;
    uint32_t profile;
    IntMap node_of_frame;
    VEC(CallGraphNode) nodes;
    int64_t total;
    uint32_t path[DEEPEST]; // frames, innermost first
} Graph;

static CallGraphNode *node_of(const Graph *graph, uint32_t frame) {
    return &graph->nodes.items[int_map_get(&graph->node_of_frame, frame)];
}

static bool add_node(Graph *graph, uint32_t frame) {
    Arena *arena = &graph->profiles->arena;
    bool is_users = graph->profiles->builder->capture->frames.items[frame].flags & FRAME_USER;
    return int_map_get(&graph->node_of_frame, frame) != NO_ROW ||
           (int_map_put(arena, &graph->node_of_frame, frame, (uint32_t)graph->nodes.count) &&
            vec_push(arena, &graph->nodes, (CallGraphNode){.way_out = NO_ROW, .width = is_users ? INT64_MAX : 0}));
}

static void add_caller(CallGraphNode *node, const ProfileCall *call) {
    if (node->caller_count == MOST_CALLERS && node->callers[MOST_CALLERS - 1]->total >= call->total) return;
    size_t at = node->caller_count < MOST_CALLERS ? node->caller_count++ : MOST_CALLERS - 1;
    for (; at > 0 && node->callers[at - 1]->total < call->total; at--) node->callers[at] = node->callers[at - 1];
    node->callers[at] = call;
}

static void find_ways_out(Graph *graph) {
    bool has_changed = true;
    for (size_t round = 0; round < DEEPEST && has_changed; round++) {
        has_changed = false;
        for (size_t i = 0; i < graph->nodes.count; i++) {
            CallGraphNode *node = &graph->nodes.items[i];
            for (size_t j = 0; j < node->caller_count && node->callers[j]->total > node->width; j++) {
                int64_t width = min_i64(node->callers[j]->total, node_of(graph, node->callers[j]->caller)->width);
                if (width <= node->width) continue;
                node->width = width;
                node->way_out = node->callers[j]->caller;
                has_changed = true;
            }
        }
    }
}

// In a recursion, such as that of imports, a climb ends where every caller is already on its path. The user's code
// that started the recursion is then further out.
static bool weigh_path(Graph *graph, size_t depth, int64_t time) {
    bool has_user = false;
    for (size_t i = 0; i < depth; i++)
        has_user |= graph->profiles->builder->capture->frames.items[graph->path[i]].flags & FRAME_USER;
    for (; !has_user && depth < DEEPEST && node_of(graph, graph->path[depth - 1])->way_out != NO_ROW; depth++)
        graph->path[depth] = node_of(graph, graph->path[depth - 1])->way_out;
    uint32_t stack = NO_ROW;
    while (depth--) TRY(builder_stack(graph->profiles->builder, stack, graph->path[depth], &stack));
    return profiles_add_stack(graph->profiles, graph->profile, stack, time);
}

static bool climb(Graph *graph, uint32_t frame, size_t depth, int64_t time) {
    CallGraphNode *node = node_of(graph, frame);
    graph->path[depth++] = frame;
    node->is_on_path = true;
    const ProfileCall *open[MOST_CALLERS];
    size_t count = 0;
    double weight = 0;
    for (size_t i = 0; i < node->caller_count && depth < DEEPEST && time > graph->total / FINEST_TRACE; i++) {
        if (node_of(graph, node->callers[i]->caller)->is_on_path) continue;
        open[count++] = node->callers[i];
        weight += (double)node->callers[i]->total;
    }
    int64_t left = time;
    for (size_t i = 1; i < count; i++) {
        int64_t part = min_i64(left, bounded_ns((double)time * (double)open[i]->total / weight));
        if (part <= graph->total / FINEST_SPLIT) break;
        TRY(climb(graph, open[i]->caller, depth, part));
        left -= part;
    }
    TRY(count ? climb(graph, open[0]->caller, depth, left) : weigh_path(graph, depth, time));
    node->is_on_path = false;
    return true;
}

// `calls` is a function's row and then those of its callers.
static bool trace_function(Graph *graph, const ProfileCall *calls, size_t count) {
    CallGraphNode *node = node_of(graph, calls->frame);
    int64_t left = calls->self;
    graph->path[0] = calls->frame;
    node->is_on_path = true;
    for (size_t i = 1; i < count; i++) {
        int64_t time = min_i64(left, calls[i].self);
        if (calls[i].caller == calls->frame || time == 0) continue;
        TRY(climb(graph, calls[i].caller, 1, time));
        left -= time;
    }
    node->is_on_path = false;
    return left == 0 || climb(graph, calls->frame, 0, left);
}

bool profiles_estimate_stacks(ProfileBuilder *profiles, uint32_t profile, size_t first) {
    const ProfileCall *calls = profiles->builder->capture->profile_calls.items;
    size_t count = profiles->builder->capture->profile_calls.count;
    Graph graph = {.profiles = profiles, .profile = profile};
    for (size_t i = first; i < count; i++) {
        TRY(add_node(&graph, calls[i].frame) && (calls[i].caller == NO_ROW || add_node(&graph, calls[i].caller)));
        if (calls[i].caller == NO_ROW)
            graph.total = add_capped(graph.total, calls[i].self);
        else
            add_caller(node_of(&graph, calls[i].frame), &calls[i]);
    }
    find_ways_out(&graph);
    for (size_t start = first, end; start < count; start = end) {
        for (end = start + 1; end < count && calls[end].caller != NO_ROW;) end++;
        TRY(trace_function(&graph, &calls[start], end - start));
    }
    return true;
}
