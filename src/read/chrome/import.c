#include "read/chrome/import.h"

#include "base/json/tokens.h"
#include "model/args.h"

// What the events of one label on one track share.
typedef struct {
    Placement placement;
    StringId thread_name;
    uint32_t label, track;
    ArgPlace number, thread;
    Str last_thread; // the argument that gave `track`
} ImportTarget;

typedef struct {
    Arena arena;
    Builder *builder;
    const Capture *trace;
    const Dialect *dialect;
    IntMap target_of_pair;
    VEC(ImportTarget) targets;
    Buffer name;
} ForeignImport;

static bool find_track(ForeignImport *import, ImportTarget *target, Str suffix) {
    const Placement *placement = &target->placement;
    Buffer *name = &import->name;
    name->count = 0;
    TRY(buffer_add(&import->arena, name, placement->thread) &&
        (!suffix.length || (buffer_add(&import->arena, name, STR(":")) && buffer_add(&import->arena, name, suffix))) &&
        builder_track(import->builder, placement->process, buffer_str(name), &target->track));
    Track *track = &import->builder->capture->tracks.items[target->track];
    track->thread_name = target->thread_name;
    track->device = placement->device;
    track->stream = placement->stream;
    if (placement->is_worker) track->kind = TRACK_WORKER;
    target->last_thread = suffix;
    return true;
}

static bool add_call_frame(Builder *builder, const Placement *placement, uint32_t *stack) {
    uint32_t line = placement->line > 0 && placement->line <= UINT32_MAX ? (uint32_t)placement->line : 0, row;
    Frame frame = {.line = line, .first_line = line};
    return builder_string(builder, placement->function, &frame.function) &&
           builder_string(builder, placement->file, &frame.file) && builder_frame(builder, frame, &row) &&
           builder_stack(builder, NO_ROW, row, stack);
}

static bool add_label(ForeignImport *import, Label label, uint32_t tag, uint32_t *row) {
    U32Vec *tags = import->dialect->tags;
    TRY(builder_label(import->builder, label, row) && (!tags || vec_cover(&import->builder->scratch, tags, *row)));
    if (tags) tags->items[*row] = tag;
    return true;
}

static bool make_target(ForeignImport *import, uint32_t label_row, uint32_t track_row, ImportTarget *target) {
    const Capture *trace = import->trace;
    const Label *source = &trace->labels.items[label_row];
    const Track *track = &trace->tracks.items[track_row];
    ForeignEvent event = {.name = capture_text(trace, source->name),
                          .args = capture_text(trace, source->args),
                          .process_name =
                              track->process_name ? capture_text(trace, track->process_name) : STR("Unknown"),
                          .thread = capture_text(trace, track->thread),
                          .thread_name = capture_text(trace, track->thread_name)};
    *target = (ImportTarget){.track = NO_ROW, .placement = {.number = UNKNOWN, .device = UNKNOWN, .stream = UNKNOWN}};
    const Placement *placement = &target->placement;
    TRY(import->dialect->classify(import->dialect->context, &import->arena, &event, &target->placement));
    if (placement->number_arg) target->number = arg_with_key(trace, source, placement->number_arg);
    if (placement->thread_arg) target->thread = arg_with_key(trace, source, placement->thread_arg);
    Builder *builder = import->builder;
    Label label = {.kind = placement->kind, .role = placement->role, .number = placement->number, .stack = NO_ROW};
    // A thread's name fits only a track that stands for that one thread.
    if (str_equal(placement->thread, event.thread))
        TRY(builder_string(builder, event.thread_name, &target->thread_name));
    return (!placement->function.length || add_call_frame(builder, placement, &label.stack)) &&
           builder_string(builder, event.name, &label.name) && builder_string(builder, event.args, &label.args) &&
           builder_string(builder, event.process_name, &label.category) &&
           add_label(import, label, placement->tag, &target->label) &&
           (target->thread.text.length || find_track(import, target, STR("")));
}

static bool find_target(ForeignImport *import, uint32_t label, uint32_t track, ImportTarget **target) {
    int64_t pair = (int64_t)((uint64_t)label << 32 | track);
    uint32_t index = int_map_get(&import->target_of_pair, pair);
    if (index >= import->targets.count) {
        ImportTarget made;
        index = (uint32_t)import->targets.count;
        TRY(make_target(import, label, track, &made) && vec_push(&import->arena, &import->targets, made) &&
            int_map_put(&import->arena, &import->target_of_pair, pair, index));
    }
    *target = &import->targets.items[index];
    return true;
}

static bool import_span(ForeignImport *import, uint32_t row, SpanRow span) {
    const Capture *trace = import->trace;
    ImportTarget *target;
    TRY(find_target(import, trace->spans.label.items[row], span_track(trace, row), &target));
    if (target->thread.text.length) {
        Str thread = json_unquoted(arg_value(trace, row, target->thread));
        if (target->track == NO_ROW || !str_equal(thread, target->last_thread)) TRY(find_track(import, target, thread));
    }
    span.track = target->track;
    span.label = target->label;
    if (target->number.text.length) {
        Label label = import->builder->capture->labels.items[span.label];
        label.number = parse_integer(json_unquoted(arg_value(trace, row, target->number)));
        TRY(add_label(import, label, target->placement.tag, &span.label));
    }
    builder_put_span(import->builder, span);
    return true;
}

static bool is_possible(int64_t time) { return time >= -LONGEST_TIME && time <= LATEST_TIME; }

static bool import_events(ForeignImport *import) {
    Builder *builder = import->builder;
    Capture *capture = builder->capture;
    const Capture *trace = import->trace;
    size_t first_value = capture->values.count, impossible = 0;
    TRY(builder_reserve_spans(builder, span_count(trace)) &&
        buffer_add(&capture->arena, &capture->values, buffer_str(&trace->values)));
    for (uint32_t row = 0; row < span_count(trace); row++) {
        SpanRow span = {.start = add_capped(span_start(trace, row), import->dialect->shift),
                        .duration = span_duration(trace, row),
                        .correlation = trace->spans.correlation.items[row],
                        .values = first_value + trace->spans.values.items[row]};
        impossible += !is_possible(span.start);
        if (is_possible(span.start)) TRY(import_span(import, row, span));
    }
    for (size_t i = 0; i < trace->instants.count; i++) {
        const Instant *instant = &trace->instants.items[i];
        int64_t time = add_capped(instant->time, import->dialect->shift);
        ImportTarget *target;
        TRY(find_target(import, instant->label, instant->track, &target));
        if (is_possible(time) && target->track != NO_ROW)
            TRY(vec_push(&capture->arena, &capture->instants,
                         (Instant){.time = time,
                                   .values = first_value + instant->values,
                                   .label = target->label,
                                   .track = target->track}));
    }
    return impossible == 0 || builder_warn(builder, "has %zu events at an impossible time; skipped", impossible);
}

bool import_trace(Builder *builder, const Capture *trace, const Dialect *dialect) {
    ForeignImport import = {.builder = builder, .trace = trace, .dialect = dialect};
    bool done = import_events(&import);
    arena_free(&import.arena);
    return done;
}
