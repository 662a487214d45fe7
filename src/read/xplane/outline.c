#include "read/xplane/outline.h"

#include "base/numbers.h"
#include "base/threads.h"

// The lines that XProf derives from others have ids from 0xDEADBEEF on, as 32 bits.
#define FIRST_DERIVED_LINE UINT32_C(0xDEADBEEF)
enum { DERIVED_LINES = 290, BLOCK_BYTES = 1 << 18, SMALL_STRIDE = 1 << 16 };

static bool load(Arena *arena, Scanner *scanner, ByteRange extent, Str *bytes) {
    size_t behind = extent.end - extent.start;
    // A field that was short enough to be in the window lies just before what is left of it.
    if (scanner->window.length) *bytes = (Str){text_copy(arena, (Str){scanner->window.data - behind, behind}), behind};
    return scanner->window.length ? bytes->data != NULL
                                  : content_read(arena, scanner->content, extent, &(Buffer){0}, bytes);
}

static StatUse use_of_stat(Str name) {
    if (str_starts(name, "_") || str_is_any(name, "device_offset_ps device_duration_ps")) return STAT_INTERNAL;
    if (str_is(name, "correlation_id")) return STAT_CORRELATION;
    if (str_is(name, "run_id")) return STAT_RUN;
    return str_is_any(name, "step_num is_func is_eager tracing_count index_on_host") ? STAT_DEFINES : STAT_VARIES;
}

static bool add_name(Arena *arena, Plane *plane, Str entry, bool of_events) {
    int64_t id = 0;
    EventName name = {0};
    WireField field;
    while (wire_next(&entry, &field)) {
        if (field.number == 1) id = (int64_t)field.value;
        if (field.number == 2) name.message = field.bytes;
    }
    if (entry.length) return true;
    for (Str rest = name.message; wire_next(&rest, &field);) {
        if (field.number == 2) name.name = field.bytes;
        if (field.number == 4) name.display_name = field.bytes;
    }
    if (of_events)
        return int_map_put(arena, &plane->event_rows, id, (uint32_t)plane->event_names.count) &&
               vec_push(arena, &plane->event_names, name);
    return int_map_put(arena, &plane->stat_rows, id, (uint32_t)plane->stat_names.count) &&
           vec_push(arena, &plane->stat_names, (StatName){name.name, use_of_stat(name.name)});
}

static void identify_plane(Plane *plane) {
    const char *colon = str_find_last(plane->name, ":");
    Str number = colon ? str_between(colon + 1, plane->name.data + plane->name.length) : STR("");
    plane->device = parse_integer(str_take_word(&number));
    if (str_starts_any(plane->name, "/host: Host")) plane->kind = PLANE_HOST;
    if (str_starts(plane->name, "/device:GPU:")) plane->kind = PLANE_GPU;
    // A SparseCore's plane has more words in its name, and its work overlaps the main core's.
    if (str_starts(plane->name, "/device:TPU:") && str_trim(number).length == 0) plane->kind = PLANE_TPU;
}

static bool read_plane(Outline *outline, const Content *content, ByteRange extent) {
    Arena *arena = &outline->arena;
    Scanner scanner = {.arena = arena, .content = content, .rest = extent, .stride = SMALL_STRIDE};
    Plane plane = {0};
    WireField field;
    for (ByteRange payload; scanner_next(&scanner, &field, &payload);) {
        Str bytes;
        if (field.type != WIRE_BYTES || field.number > 6) continue;
        if (field.number == 3) {
            TRY(vec_push(arena, &outline->lines, (Line){.extent = payload, .plane = (uint32_t)outline->planes.count}));
            continue;
        }
        // That plane has no events, and its names hold whole programs.
        if (field.number == 4 && str_is(plane.name, "/host:metadata")) continue;
        TRY(load(arena, &scanner, payload, &bytes));
        if (field.number == 2) plane.name = bytes;
        if (field.number == 4 || field.number == 5) TRY(add_name(arena, &plane, bytes, field.number == 4));
        if (field.number == 6) TRY(vec_push(arena, &plane.stats, bytes));
    }
    outline->is_broken |= scanner.is_broken;
    arena_release(arena, scanner.buffer.items);
    identify_plane(&plane);
    return !scanner.lacks_memory && vec_push(arena, &outline->planes, plane);
}

LineKind kind_of_thread(Str name) {
    if (str_starts(name, "tf_data_") && !str_starts(name, "tf_data_iterator_get_next")) return LINE_INPUT_THREAD;
    return str_starts(name, "tf_XLA") ? LINE_XLA_THREAD : LINE_THREAD;
}

static LineKind kind_of_line(const Plane *plane, const Line *line) {
    Str name = line->name;
    if (plane->kind == PLANE_OTHER) return LINE_UNKNOWN;
    if (plane->kind == PLANE_HOST) return kind_of_thread(name);
    if (str_is(name, "Steps")) return LINE_DEVICE_STEPS;
    if (plane->kind == PLANE_GPU)
        return (uint32_t)line->id - FIRST_DERIVED_LINE < DERIVED_LINES ? LINE_DEVICE_NOTES : LINE_STREAM;
    return str_is(name, "XLA Ops") ? LINE_TPU_OPS : str_is(name, "XLA Modules") ? LINE_TPU_MODULES : LINE_DEVICE_NOTES;
}

typedef struct {
    const Content *content;
    Outline *outline;
} OutlineReading;

static bool read_line(void *context, size_t index) {
    const OutlineReading *job = context;
    Line *line = &job->outline->lines.items[index];
    Scanner scanner = {.arena = &line->arena, .content = job->content, .rest = line->extent, .stride = SMALL_STRIDE};
    Str display_name = {0};
    WireField field;
    ByteRange payload;
    for (uint64_t start = line->extent.start; scanner_next(&scanner, &field, &payload) && !scanner.is_broken;
         start = payload.end) {
        if (field.number == 4 && field.type == WIRE_BYTES) {
            if (!line->blocks.count || start - vec_last(&line->blocks).extent.start >= BLOCK_BYTES)
                TRY(vec_push(&line->arena, &line->blocks, (EventBlock){.extent.start = start}));
            vec_last(&line->blocks).extent.end = payload.end;
            vec_last(&line->blocks).count++;
        } else if (field.number == 2 || field.number == 11) {
            TRY(load(&line->arena, &scanner, payload, field.number == 2 ? &line->name : &display_name));
        } else if (field.number == 1 || field.number == 3) {
            *(field.number == 1 ? &line->id : &line->base_ns) = (int64_t)field.value;
        }
    }
    if (line->name.length == 0) line->name = display_name;
    line->is_broken = scanner.is_broken;
    line->kind = kind_of_line(&job->outline->planes.items[line->plane], line);
    arena_release(&line->arena, scanner.buffer.items);
    return !scanner.lacks_memory;
}

bool read_outline(const Content *content, size_t threads, Outline *outline) {
    *outline = (Outline){0};
    Arena *arena = &outline->arena;
    Scanner scanner = {.arena = arena, .content = content, .rest = {0, content->size}, .stride = SMALL_STRIDE};
    WireField field;
    for (ByteRange payload; scanner_next(&scanner, &field, &payload);) {
        Str text;
        if (field.type != WIRE_BYTES || field.number > 4) continue;
        if (field.number == 1) TRY(read_plane(outline, content, payload));
        if (field.number == 1 || scanner.is_broken) continue;
        TRY(load(arena, &scanner, payload, &text));
        if (field.number < 4) TRY(vec_push(arena, &outline->messages, text));
        if (field.number == 4 && !outline->host.length) outline->host = text;
    }
    outline->is_cut = scanner.is_broken;
    TRY(!scanner.lacks_memory &&
        parallel_for(threads, outline->lines.count, read_line, &(OutlineReading){content, outline}));
    for (size_t i = 0; i < outline->lines.count; i++) outline->is_broken |= outline->lines.items[i].is_broken;
    return true;
}

void outline_free(Outline *outline) {
    for (size_t i = 0; i < outline->lines.count; i++) arena_free(&outline->lines.items[i].arena);
    arena_free(&outline->arena);
}

int64_t stat_integer(EventStat stat) {
    if (stat.type == STAT_TEXT) return parse_integer(stat.text);
    return stat.type == STAT_SIGNED || stat.type == STAT_UNSIGNED ? (int64_t)stat.bits : UNKNOWN;
}

EventStat find_stat(const Plane *plane, const EventStat *stats, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (str_is(plane->stat_names.items[stats[i].name].name, name)) return stats[i];
    return (EventStat){0};
}

EventStat plane_stat(const Plane *plane, const char *name) {
    EventStat stat;
    for (size_t i = 0; i < plane->stats.count; i++)
        if (decode_stat(plane, plane->stats.items[i], &stat) && find_stat(plane, &stat, 1, name).type) return stat;
    return (EventStat){0};
}
