#include "read/chrome/pairs.h"

#include "base/json/tokens.h"
#include "base/sort.h"
#include "model/args.h"

#define PRECEDES(context, a, b)                                                                                        \
    ((void)(context), (a).key != (b).key ? (a).key < (b).key : (a).span.start < (b).span.start)
DEFINE_SORT(sort_halves, BeginOrEnd, PRECEDES)

static bool merge_args_with(Arena *arena, Builder *builder, SpanRow *span, const SpanRow *end) {
    const Capture *capture = builder->capture;
    Label label = capture->labels.items[span->label];
    Buffer merged = {0}, first = {0};
    TRY(args_write(arena, &merged, capture, &capture->labels.items[end->label], end->values) &&
        args_write(arena, &first, capture, &label, span->values));
    Str key, value;
    for (JsonCursor cursor = json_enter(buffer_str(&first)); json_next_member(&cursor, &key, &value);) {
        const char *name = text_copy(arena, key);
        TRY(name);
        if (json_member(buffer_str(&merged), name).length) continue;
        merged.count--;
        TRY(buffer_format(arena, &merged, ",\"%s\":%.*s}", name, STR_ARGS(value)));
    }
    if (end->correlation != UNKNOWN) span->correlation = end->correlation;
    return builder_string(builder, buffer_str(&merged), &label.args) && builder_label(builder, label, &span->label);
}

static bool close_span(Builder *builder, SpanRow span, const SpanRow *end) {
    span.duration = min_i64(end->start - span.start, LONGEST_TIME);
    if (!builder->capture->labels.items[end->label].args) return builder_span(builder, span);
    Arena arena = {0};
    bool done = merge_args_with(&arena, builder, &span, end) && builder_span(builder, span);
    arena_free(&arena);
    return done;
}

static int64_t end_of_trace(const Capture *capture, const BeginsAndEnds *halves) {
    int64_t end = -INT64_MAX;
    for (uint32_t row = 0; row < span_count(capture); row++) end = max_i64(end, span_end(capture, row));
    for (size_t i = 0; i < halves->count; i++) end = max_i64(end, halves->items[i].span.start);
    return end;
}

bool pair_halves(Builder *builder, BeginsAndEnds *halves, bool keeps_open, Unpaired *unpaired) {
    *unpaired = (Unpaired){0};
    if (halves->count == 0) return true;
    BeginOrEnd *open = arena_new(&builder->scratch, BeginOrEnd, halves->count);
    TRY(open);
    sort_halves(halves->items, open, halves->count, NULL);
    int64_t end = end_of_trace(builder->capture, halves);
    size_t depth = 0;
    for (size_t i = 0; i < halves->count; i++) {
        const BeginOrEnd *half = &halves->items[i];
        if (half->begins)
            open[depth++] = *half;
        else if (depth)
            TRY(close_span(builder, open[--depth].span, &half->span));
        else
            unpaired->ends++;
        if (i + 1 < halves->count && half[1].key == half->key) continue;
        unpaired->begins += depth;
        for (size_t j = 0; j < depth && keeps_open; j++) {
            open[j].span.duration = min_i64(end - open[j].span.start, LONGEST_TIME);
            TRY(builder_span(builder, open[j].span));
        }
        depth = 0;
    }
    return true;
}
