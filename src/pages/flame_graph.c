// One phase of `functions_by_stack`, laid out as a flame graph. The phases `loop` and `all` are sums of the view's.
#include "model/tables/row.h"
#include "pages/request.h"

// Functions under this share are left out.
#define LEAST_SHARE 0.0002

typedef struct {
    Row row;
    uint32_t caller;
    int64_t depth, self, total, start, next_free;
} FlameNode;

typedef struct {
    Arena *arena;
    const Table *stacks;
    Interner phases;
    I64Vec phase_times;
    VEC(FlameNode) boxes; // callers first
} Flame;

static bool count_in(Flame *flame, Str phase, int64_t time) {
    uint32_t index;
    TRY(intern(flame->arena, &flame->phases, phase, &index) && vec_cover(flame->arena, &flame->phase_times, index));
    flame->phase_times.items[index] = add_capped(flame->phase_times.items[index], time);
    return true;
}

static bool sum_phases(Flame *flame) {
    EACH_ROW(row, flame->stacks) {
        if (row_integer(row, "depth") > 0) break;
        int64_t time = row_integer(row, "total_ns");
        TRY(count_in(flame, STR("all"), time) && (!row_integer(row, "in_loop") || count_in(flame, STR("loop"), time)) &&
            (!row_text(row, "phase").length || count_in(flame, row_text(row, "phase"), time)));
    }
    return true;
}

static int64_t time_in(const Flame *flame, const char *phase) {
    uint32_t index = intern_find(&flame->phases, str(phase));
    return index < flame->phase_times.count ? flame->phase_times.items[index] : 0;
}

static bool make_boxes(Flame *flame, const char *phase) {
    IntMap box_of_id = {0};
    bool wants_all = !strcmp(phase, "all"), wants_loop = !strcmp(phase, "loop");
    EACH_ROW(row, flame->stacks) {
        if (!wants_all && !(wants_loop && row_integer(row, "in_loop")) && !row_is(row, "phase", phase)) continue;
        int64_t id = row_integer(row, "id"), depth = row_integer(row, "depth");
        uint32_t index = int_map_get(&box_of_id, id);
        if (index >= flame->boxes.count) {
            index = (uint32_t)flame->boxes.count;
            uint32_t caller = depth ? int_map_get(&box_of_id, row_integer(row, "caller_id")) : NO_ROW;
            TRY(int_map_put(flame->arena, &box_of_id, id, index) &&
                vec_push(flame->arena, &flame->boxes, (FlameNode){row, caller, depth}));
        }
        FlameNode *box = &flame->boxes.items[index];
        box->self = add_capped(box->self, row_integer(row, "self_ns"));
        box->total = add_capped(box->total, row_integer(row, "total_ns"));
    }
    return true;
}

static int compare_boxes(const void *left, const void *right) {
    const FlameNode *a = *(FlameNode *const *)left, *b = *(FlameNode *const *)right;
    if (a->depth != b->depth) return COMPARE(a->depth, b->depth);
    return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(a, b);
}

static void put_box(Json *json, const FlameNode *box) {
    Value values[] = {integer(box->depth),
                      integer(box->start),
                      integer(box->total),
                      integer(box->self),
                      row_value(box->row, "function"),
                      row_value(box->row, "file"),
                      row_value(box->row, "line"),
                      row_value(box->row, "user_code")};
    json_open(json, NULL, '[');
    for (size_t i = 0; i < COUNT_OF(values); i++) json_put(json, NULL, values[i]);
    json_close(json, ']');
}

// Under each caller the longest comes first.
static bool put_boxes(Json *json, Flame *flame, int64_t total) {
    VEC(FlameNode *) shown = {0};
    FlameNode *boxes = flame->boxes.items;
    for (size_t i = 0; i < flame->boxes.count; i++)
        if ((double)boxes[i].total > LEAST_SHARE * (double)total) TRY(vec_push(flame->arena, &shown, &boxes[i]));
    vec_sort(&shown, compare_boxes);
    int64_t next_root = 0;
    json_open(json, "nodes", '[');
    for (size_t i = 0; i < shown.count; i++) {
        FlameNode *box = shown.items[i];
        int64_t *next_free = box->caller == NO_ROW ? &next_root : &boxes[box->caller].next_free;
        box->start = box->next_free = *next_free;
        *next_free = add_capped(*next_free, box->total);
        put_box(json, box);
    }
    json_close(json, ']');
    return true;
}

static bool put_flame(Json *json, Flame *flame, const char *phase) {
    TRY(sum_phases(flame));
    if (!phase) phase = time_in(flame, "loop") ? "loop" : "all";
    json_put(json, "phase", word(phase));
    json_put(json, "total", integer(time_in(flame, phase)));
    json_open(json, "phases", '{');
    for (uint32_t i = 0; i < flame->phase_times.count; i++)
        json_put(json, interned(&flame->phases, i).data, integer(flame->phase_times.items[i]));
    json_close(json, '}');
    return make_boxes(flame, phase) && put_boxes(json, flame, time_in(flame, phase));
}

bool answer_flame(PageRequest *request, Error *error) {
    Table stacks = {0};
    Flame flame = {.arena = &request->arena, .stacks = &stacks};
    bool done = request_view(request, "functions_by_stack", &stacks, error) &&
                put_flame(&request->answer, &flame, request_text(request, "phase"));
    table_free(&stacks);
    return done;
}
