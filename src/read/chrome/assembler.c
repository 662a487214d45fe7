#include "read/chrome/assembler.h"

#include "base/hash.h"
#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "model/args.h"
#include "model/tables/selection.h"
#include "read/chrome/kineto.h"
#include "read/zeroed_times.h"

#include <inttypes.h>
#include <math.h>

enum { BYTES, ADDRESS, ALLOCATED, RESERVED, DEVICE_TYPE, DEVICE_ID, MEMORY_FIELDS };

// Which hole holds each field of a [memory] event; NO_ROW for one that is absent.
typedef struct MemoryPlaces {
    uint32_t holes[MEMORY_FIELDS];
} MemoryPlaces;

static bool make_label(Assembler *assembler, const EventParser *parser, EventTemplate *template) {
    const Interner *strings = &parser->strings;
    KinetoEvent event = {.name = interned(strings, template->name),
                         .category = interned(strings, template->category),
                         .args = interned(strings, template->args)};
    if (template->process.hole == NO_ROW) event.process = interned(strings, template->process.literal);
    return kineto_label(assembler->builder, &event, &template->label);
}

static bool make_track(Assembler *assembler, EventParser *parser, uint32_t local) {
    Str thread = interned(&parser->tracks, local), process = str_take(&thread, '\0');
    uint32_t track;
    TRY(builder_track(assembler->builder, process, thread, &track) &&
        vec_cover(&assembler->builder->scratch, &assembler->tracks_left_out, track));
    assembler->tracks_left_out.items[track] =
        is_bounded(assembler->processes) && !interval_holds(assembler->processes, parse_integer(process));
    parser->capture_tracks.items[local] = track + 1;
    return true;
}

static bool find_memory_places(Assembler *assembler, uint32_t label, const MemoryPlaces **result) {
    static const char *const keys[MEMORY_FIELDS] = {"Bytes",          "Addr",        "Total Allocated",
                                                    "Total Reserved", "Device Type", "Device Id"};
    Builder *builder = assembler->builder;
    uint32_t index = int_map_get(&assembler->memory_places_by_label, label);
    if (index == NO_ROW) {
        MemoryPlaces places;
        for (size_t i = 0; i < MEMORY_FIELDS; i++) {
            ArgPlace place = arg_with_key(builder->capture, &builder->capture->labels.items[label], keys[i]);
            places.holes[i] = place.text.length == 1 && place.text.data[0] == JSON_HOLE ? place.hole : NO_ROW;
        }
        index = (uint32_t)assembler->memory_places.count;
        TRY(vec_push(&builder->scratch, &assembler->memory_places, places) &&
            int_map_put(&builder->scratch, &assembler->memory_places_by_label, label, index));
    }
    *result = &assembler->memory_places.items[index];
    return true;
}

static bool add_allocation(Assembler *assembler, const EventTemplate *template, SpanRow event) {
    Capture *capture = assembler->builder->capture;
    const MemoryPlaces *places;
    TRY(find_memory_places(assembler, event.label, &places));
    int64_t fields[MEMORY_FIELDS] = {UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    for (uint32_t hole = 0; hole < template->arg_holes; hole++) {
        Str value = str(capture->values.items + event.values);
        for (size_t i = 0; i < MEMORY_FIELDS; i++)
            if (places->holes[i] == hole) fields[i] = parse_scaled(value, 0);
        event.values += value.length + 1;
    }
    if (fields[BYTES] == UNKNOWN) return true;
    bool on_device = fields[DEVICE_TYPE] > 0 && fields[DEVICE_ID] >= 0 && fields[DEVICE_ID] <= INT32_MAX;
    return vec_push(&capture->arena, &capture->allocations,
                    (Allocation){.time = event.start,
                                 .bytes = fields[BYTES],
                                 .address = fields[ADDRESS],
                                 .allocated = fields[ALLOCATED],
                                 .reserved = fields[RESERVED],
                                 .device = on_device ? (int32_t)fields[DEVICE_ID] : -1,
                                 .track = event.track});
}

static bool write_args(Assembler *assembler, SpanRow event, Str *args) {
    const Capture *capture = assembler->builder->capture;
    assembler->scratch.count = 0;
    TRY(args_write(&assembler->builder->scratch, &assembler->scratch, capture, &capture->labels.items[event.label],
                   event.values));
    *args = buffer_str(&assembler->scratch);
    return true;
}

static bool add_counters(Assembler *assembler, Str name, Str process, SpanRow event) {
    Builder *builder = assembler->builder;
    Str args, key, value;
    TRY(write_args(assembler, event, &args));
    for (JsonCursor cursor = json_enter(args); json_next_member(&cursor, &key, &value);) {
        Reading reading = {.time = event.start, .value = parse_real(json_unquoted(value))};
        if (isnan(reading.value)) continue;
        char *metric = str_is(key, "value")
                           ? text_copy(&builder->scratch, name)
                           : text_format(&builder->scratch, "%.*s.%.*s", STR_ARGS(name), STR_ARGS(key));
        TRY(metric && builder_series(builder, str(metric), process, STR(""), &reading.series) &&
            vec_push(&builder->capture->arena, &builder->capture->readings, reading));
        arena_release(&builder->scratch, metric);
    }
    return true;
}

static bool add_metadata(Assembler *assembler, Str name, SpanRow event) {
    if (!str_is_any(name, "process_name thread_name")) return true;
    Builder *builder = assembler->builder;
    Str args;
    Buffer given = {0};
    StringId id;
    TRY(write_args(assembler, event, &args));
    Str base = json_member(args, "start_time_since_epoch_in_micros");
    if (base.length) assembler->base_time = parse_scaled(json_unquoted(base), 3);
    if (base.length && !json_member(args, "name").length) return true;
    TRY(json_decode(&builder->scratch, &given, json_member(args, "name")) &&
        builder_string(builder, str_trim(buffer_str(&given)), &id));
    arena_release(&builder->scratch, given.items);
    Track *track = &builder->capture->tracks.items[event.track];
    if (str_is(name, "process_name"))
        return int_map_put(&builder->scratch, &assembler->process_names, track->process, id);
    track->thread_name = id;
    return true;
}

static bool add_other(Assembler *assembler, const EventParser *parser, const EventRow *row, SpanRow event) {
    Builder *builder = assembler->builder;
    const EventTemplate *template = &parser->templates.items[row->template];
    Str name = interned(&parser->strings, template->name), track = interned(&parser->tracks, row->track);
    switch (template->phase) {
    case 'M': return add_metadata(assembler, name, event);
    case 'C': return add_counters(assembler, name, str_take(&track, '\0'), event);
    case 'i':
    case 'I':
        if (str_is(name, "[memory]")) return add_allocation(assembler, template, event);
        return vec_push(
            &builder->capture->arena, &builder->capture->instants,
            (Instant){.time = event.start, .values = event.values, .label = event.label, .track = event.track});
    default: break;
    }
    BeginOrEnd half = {.span = event, .key = event.track, .begins = strchr("BbS", template->phase) != NULL};
    if (!strchr("BE", template->phase)) {
        Str scope = interned(&parser->strings, template->scope);
        uint64_t identity[] = {(uint64_t)event.correlation, builder->capture->labels.items[event.label].category,
                               hash_bytes(scope.data, scope.length)};
        half.key = (int64_t)hash_bytes(identity, sizeof identity);
        half.span.correlation = UNKNOWN;
        TRY(builder_track(builder, str_take(&track, '\0'), STR("async"), &half.span.track));
    }
    return vec_push(&builder->scratch, &assembler->halves, half);
}

bool assemble_batch(Assembler *assembler, EventParser *parser, const EventBatch *batch) {
    Builder *builder = assembler->builder;
    EventCounts *counts = &assembler->counts;
    counts->events += batch->counts.events;
    counts->repaired += batch->counts.repaired;
    counts->skipped += batch->counts.skipped;
    counts->too_deep += batch->counts.too_deep;
    counts->too_long += batch->counts.too_long;
    counts->untimed += batch->counts.untimed;
    counts->unknown_phase += batch->counts.unknown_phase;
    size_t first_value = builder->capture->values.count;
    TRY(builder_reserve_spans(builder, batch->rows.count) &&
        buffer_add(&builder->capture->arena, &builder->capture->values, buffer_str(&batch->values)) &&
        vec_cover(&parser->arena, &parser->capture_tracks, interner_count(&parser->tracks)));
    for (size_t i = 0; i < batch->rows.count; i++) {
        const EventRow *row = &batch->rows.items[i];
        EventTemplate *template = &parser->templates.items[row->template];
        if (!parser->capture_tracks.items[row->track]) TRY(make_track(assembler, parser, row->track));
        uint32_t track = parser->capture_tracks.items[row->track] - 1;
        if (assembler->tracks_left_out.items[track]) continue;
        if (template->label == NO_ROW) TRY(make_label(assembler, parser, template));
        SpanRow span = {.start = row->time,
                        .duration = row->duration,
                        .correlation = row->correlation,
                        .values = first_value + row->values,
                        .label = template->label,
                        .track = track};
        if (template->phase == 'X')
            builder_put_span(builder, span);
        else
            TRY(add_other(assembler, parser, row, span));
    }
    return true;
}

static bool note_of(Builder *builder, uint64_t count, const char *what) {
    return count == 0 || builder_note(builder, "has %" PRIu64 " event%s %s", count, count == 1 ? "" : "s", what);
}

static bool warn_of(Builder *builder, uint64_t count, const char *what) {
    builder->capture->facts.is_damaged |= count > 0;
    return note_of(builder, count, what);
}

bool assembler_finish(Assembler *assembler) {
    Builder *builder = assembler->builder;
    for (size_t i = 0; i < builder->capture->tracks.count; i++) {
        Track *track = &builder->capture->tracks.items[i];
        uint32_t name = int_map_get(&assembler->process_names, track->process);
        if (name != NO_ROW) track->process_name = name;
    }
    const EventCounts *counts = &assembler->counts;
    Unpaired unpaired;
    builder->capture->facts.untimed_events += (int64_t)counts->untimed;
    return pair_halves(builder, &assembler->halves, !assembler->is_foreign, &unpaired) &&
           (assembler->is_foreign || drop_zeroed_spans(builder)) &&
           note_of(builder, counts->repaired, "in invalid JSON; repaired") &&
           warn_of(builder, counts->skipped, "in invalid JSON beyond repair; skipped") &&
           warn_of(builder, counts->too_deep, "nested beyond " THE_LIMIT(DEEPEST_JSON, "levels") "; skipped") &&
           warn_of(builder, counts->too_long, "longer than " THE_LIMIT(LONGEST_EVENT_MIB, "MiB") "; skipped") &&
           warn_of(builder, counts->untimed,
                   "with a negative, missing or impossible duration or time (dur, ts); skipped") &&
           note_of(builder, counts->unknown_phase, "of a type (ph) that stepscope does not use; skipped") &&
           note_of(builder, unpaired.begins,
                   assembler->is_foreign ? "begun (B) and never ended; skipped"
                                         : "begun (B) and never ended; left open until the end of the trace") &&
           note_of(builder, unpaired.ends, "ended (E) and never begun; skipped") && kineto_describe_source(builder);
}
