#include "read/xplane/prefetching.h"

#include "base/int_map.h"
#include "base/json/tokens.h"
#include "model/args.h"

// One iterator of a stage, as the profile's `id` names it.
typedef struct {
    int64_t consumer;
    bool transfers;
} Iterator;

typedef struct {
    ArgPlace id, consumer;
    bool is_remote;
} StageLabel;

typedef struct {
    Builder *builder;
    StageLabel *labels;
    IntMap by_id;
    VEC(Iterator) iterators;
    Intervals fetching; // when a device's pipeline asks the user's
} PrefetchSearch;

// The generator of from_generator is always inside a FlatMap. Any other calls an iterator on another device.
static bool is_remote_source(Str name) {
    return str_ends(name, "::Generator") && !str_ends(name, "]::Generator") && !str_ends(name, "FlatMap::Generator");
}

static bool is_root(Str name) { return !str_has(str_skip(name, strlen("Iterator::")), "::"); }

// One id comes as a signed number in one event, and as an unsigned one in the next.
static int64_t id_at(const Capture *capture, uint32_t row, ArgPlace place) {
    Str text = json_unquoted(arg_value(capture, row, place));
    char digits[24] = "";
    if (text.length == 0 || text.length >= sizeof digits) return UNKNOWN;
    memcpy(digits, text.data, text.length);
    return (int64_t)strtoull(digits, NULL, 10);
}

static const StageLabel *stage_label(const PrefetchSearch *search, uint32_t row) {
    return &search->labels[search->builder->capture->spans.label.items[row]];
}

static Iterator *iterator_of(const PrefetchSearch *search, int64_t id) {
    uint32_t index = int_map_get(&search->by_id, id);
    return index < search->iterators.count ? &search->iterators.items[index] : NULL;
}

static bool list_iterators(PrefetchSearch *search) {
    const Capture *capture = search->builder->capture;
    Arena *arena = &search->builder->scratch;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (span_role(capture, row) != ROLE_STAGE) continue;
        const StageLabel *label = stage_label(search, row);
        if (label->is_remote) TRY(intervals_add(arena, &search->fetching, span_interval(capture, row)));
        int64_t id = id_at(capture, row, label->id);
        if (id == UNKNOWN || iterator_of(search, id)) continue;
        TRY(int_map_put(arena, &search->by_id, id, (uint32_t)search->iterators.count) &&
            vec_push(arena, &search->iterators, (Iterator){id_at(capture, row, label->consumer), label->is_remote}));
    }
    return intervals_normalize(arena, &search->fetching);
}

static void mark_consumers(const PrefetchSearch *search) {
    for (size_t i = 0; i < search->iterators.count; i++) {
        Iterator *iterator = &search->iterators.items[i];
        if (!iterator->transfers) continue;
        while ((iterator = iterator_of(search, iterator->consumer)) && !iterator->transfers) iterator->transfers = true;
    }
}

static bool transfers(const PrefetchSearch *search, uint32_t row) {
    const StageLabel *label = stage_label(search, row);
    const Iterator *iterator = iterator_of(search, id_at(search->builder->capture, row, label->id));
    return label->is_remote || (iterator && iterator->transfers);
}

static bool is_made_by_device(const PrefetchSearch *search, uint32_t request, uint32_t root) {
    const Capture *capture = search->builder->capture;
    Interval time = span_interval(capture, request);
    return span_track(capture, request) == span_track(capture, root) &&
           interval_holds(time, span_start(capture, root)) &&
           intervals_length_within(&search->fetching, time) == interval_length(time);
}

static bool relabel(const PrefetchSearch *search) {
    Capture *capture = search->builder->capture;
    uint32_t request = NO_ROW;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        Label label = *span_label(capture, row);
        if (label.role == ROLE_AWAITED_INPUT) request = row;
        if (label.role != ROLE_STAGE) continue;
        if (transfers(search, row)) {
            label.number = STAGE_TRANSFERS;
            TRY(builder_label(search->builder, label, &capture->spans.label.items[row]));
        } else if (request != NO_ROW && is_root(span_name(capture, row)) && is_made_by_device(search, request, row)) {
            label = *span_label(capture, request);
            label.role = ROLE_BACKGROUND;
            TRY(builder_label(search->builder, label, &capture->spans.label.items[request]));
        }
        request = NO_ROW;
    }
    return true;
}

bool find_device_prefetch(Builder *builder) {
    const Capture *capture = builder->capture;
    PrefetchSearch search = {.builder = builder,
                             .labels = arena_new(&builder->scratch, StageLabel, capture->labels.count)};
    TRY(search.labels);
    bool has_any = false;
    for (size_t i = 0; i < capture->labels.count; i++) {
        const Label *label = &capture->labels.items[i];
        if (label->role != ROLE_STAGE) continue;
        search.labels[i] = (StageLabel){arg_with_key(capture, label, "id"), arg_with_key(capture, label, "parent_id"),
                                        is_remote_source(capture_text(capture, label->name))};
        has_any |= search.labels[i].is_remote;
    }
    if (!has_any) return true;
    TRY(list_iterators(&search));
    mark_consumers(&search);
    return relabel(&search);
}
