#include "render/flame.h"

static int compare_stacks(const void *a, const void *b) {
    return COMPARE(((const ProfileBox *)a)->stack, ((const ProfileBox *)b)->stack);
}

static bool list_boxes(Arena *arena, const Capture *capture, const U32Vec *rows, IntMap *places, ProfileBoxes *boxes) {
    for (size_t i = 0; i < rows->count; i++)
        for (uint32_t stack = capture->profile_stacks.items[rows->items[i]].stack;
             stack != NO_ROW && int_map_get(places, stack) == NO_ROW; stack = stack_caller(capture, stack))
            TRY(int_map_put(arena, places, stack, 0) && vec_push(arena, boxes, (ProfileBox){.stack = stack}));
    vec_sort(boxes, compare_stacks);
    for (uint32_t i = 0; i < boxes->count; i++) TRY(int_map_put(arena, places, boxes->items[i].stack, i));
    return true;
}

bool lay_out_flame(Arena *arena, const Capture *capture, const U32Vec *rows, ProfileBoxes *boxes) {
    IntMap places = {0};
    TRY(list_boxes(arena, capture, rows, &places, boxes));
    for (size_t i = 0; i < rows->count; i++) {
        const ProfileStack *weight = &capture->profile_stacks.items[rows->items[i]];
        boxes->items[int_map_get(&places, weight->stack)].length = weight->time;
    }
    for (size_t i = boxes->count; i-- > 0;) {
        uint32_t caller = int_map_get(&places, stack_caller(capture, boxes->items[i].stack));
        if (caller != NO_ROW)
            boxes->items[caller].length = add_capped(boxes->items[caller].length, boxes->items[i].length);
    }
    int64_t *next_free = arena_new(arena, int64_t, boxes->count), next_root = 0;
    TRY(next_free);
    for (size_t i = 0; i < boxes->count; i++) {
        uint32_t caller = int_map_get(&places, stack_caller(capture, boxes->items[i].stack));
        int64_t *offset = caller == NO_ROW ? &next_root : &next_free[caller];
        next_free[i] = boxes->items[i].offset = *offset;
        *offset = add_capped(*offset, boxes->items[i].length);
    }
    return true;
}
