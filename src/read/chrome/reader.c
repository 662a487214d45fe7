// Chrome trace JSON, as PyTorch's profiler and `stepscope export` write it.
#include "base/clock.h"
#include "base/files.h"
#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "read/chrome/chunks.h"
#include "read/chrome/envelope.h"
#include "read/chrome/import.h"
#include "read/chrome/merged.h"
#include "read/chrome/repair.h"

#include <inttypes.h>

// Kineto's base time is a multiple of this, so times modulo it compare without knowing the base.
#define BASE_PERIOD (7889238 * SECOND)
// A trace with no base time counts from 1970 if it is later than 2001.
#define EARLIEST_EPOCH_TIME (1000000000 * SECOND)

enum { TAIL_SIZE = 1 << 20 };

// The last TAIL_SIZE bytes of the content or more. A compressed file has to be read through to get them.
static bool read_tail(Arena *arena, Stream *stream, Str already_read, Buffer *tail) {
    TRY(buffer_add(arena, tail, already_read) && vec_reserve(arena, tail, tail->count + (size_t)2 * TAIL_SIZE));
    int fd = stream_plain_descriptor(stream);
    if (fd >= 0 && stream_file_size(stream) > TAIL_SIZE) {
        ssize_t count = read_at(fd, tail->items, TAIL_SIZE, (off_t)(stream_file_size(stream) - TAIL_SIZE));
        tail->count = count < 0 ? 0 : (size_t)count;
        return true;
    }
    for (;;) {
        size_t count = stream_read(stream, tail->items + tail->count, TAIL_SIZE);
        if (count < TAIL_SIZE) {
            tail->count += count;
            return true;
        }
        memmove(tail->items, tail->items + tail->count, TAIL_SIZE);
        tail->count = TAIL_SIZE;
    }
}

// The first framework event names the process; device events have a device's number there.
static void find_hints(Str events, Part *part) {
    Str rest = str_trim(events);
    for (const char *at = rest.data; at && rest.length; at = find_event_start(rest)) {
        rest = str_between(at, rest.data + rest.length);
        Str event = {at, json_value_length(rest)};
        if (!str_is(json_member(event, "ph"), "\"X\"")) continue;
        int64_t time = parse_scaled(json_unquoted(json_member(event, "ts")), 3);
        if (time > 0 && part->first_time == UNKNOWN) part->first_time = time % BASE_PERIOD;
        if (!str_is_any(json_unquoted(json_member(event, "cat")),
                        "cpu_op Operator user_annotation python_function cuda_runtime Runtime"))
            continue;
        part->process = parse_integer(json_unquoted(json_member(event, "pid")));
        return;
    }
}

static bool sniff_stream(Arena *arena, Arena *scratch, Stream *stream, const Probe *probe, Source *source,
                         Error *error) {
    Opening opening;
    TRY(read_opening(scratch, stream, &opening));
    // Data sets are large JSON files too, so this is no failure.
    if (opening.is_too_long)
        error_set(error, "it looks like JSON, but has no trace events within " THE_LIMIT(LONGEST_METADATA_MIB,
                                                                                         "MiB") " from its start");
    if (!opening.found) return true;
    Envelope envelope = {0};
    envelope_add(&envelope, opening.before, false);
    Part part = {.path = probe->path, .variant = UNKNOWN, .process = UNKNOWN, .first_time = UNKNOWN};
    Str exported;
    for (JsonCursor cursor = json_enter(envelope.captures); json_next_item(&cursor, &exported);) {
        Envelope own = {0};
        envelope_add(&own, exported, false);
        part.variant = (int64_t)source->parts.count;
        part.rank = envelope_rank(&own);
        part.world_size = envelope_world_size(&own);
        part.is_system = part.rank == UNKNOWN;
        source->is_run = true;
        TRY(vec_push(arena, &source->parts, part));
    }
    if (source->is_run) return true;
    if (probe->thorough && !opening.is_array && !envelope.distributed.length) {
        Buffer tail = {0};
        TRY(read_tail(scratch, stream, opening.events, &tail));
        const char *key = str_find_last(buffer_str(&tail), "\"distributedInfo\"");
        if (key) envelope_add(&envelope, str_between(key, tail.items + tail.count), true);
    }
    find_hints(opening.events, &part);
    part.rank = envelope_rank(&envelope);
    part.world_size = envelope_world_size(&envelope);
    return vec_push(arena, &source->parts, part);
}

static bool sniff(Arena *arena, const Probe *probe, Source *source, Error *error) {
    Str head = str_trim(without_bom(probe->head));
    if (!str_starts_any(head, "{ [")) return true;
    Arena scratch = {0};
    Stream *stream;
    bool done = stream_open(&scratch, probe->path, &stream, error);
    if (done) {
        done = sniff_stream(arena, &scratch, stream, probe, source, error);
        stream_close(stream);
    }
    arena_free(&scratch);
    return done;
}

static bool warn_of_ending(Builder *builder, const Opening *opening, const Envelope *envelope, const EventListEnd *list,
                           uint64_t kept) {
    const char *where = list->end == EVENTS_INSIDE    ? "in mid-event"
                        : opening->is_array           ? NULL
                        : list->end == EVENTS_BETWEEN ? "with its event list unclosed"
                        : envelope->closed            ? NULL
                                                      : "with its outer object unclosed";
    if (!where && list->damage) where = "badly";
    if (where)
        TRY(builder_warn(builder, "ends %s at byte %" PRIu64 "%s%s%s; %" PRIu64 " events kept", where,
                         list->content_size, list->damage ? " (" : "", list->damage ? list->damage : "",
                         list->damage ? ")" : "", kept));
    if (envelope->invalid) TRY(builder_note(builder, "has invalid JSON in its metadata; skipped"));
    Str beyond = opening->is_array ? buffer_str(&list->rest) : envelope->beyond;
    return list->end != EVENTS_CLOSED || str_trim(beyond).length == 0 ||
           builder_warn(builder, "has more text after the end of the trace; skipped");
}

// `variant` picks one capture of an export, or one rank of a merged trace.
static bool read_stream(Stream *stream, int64_t variant, const ReadOptions *options, Assembler *assembler,
                        Error *error) {
    Builder *builder = assembler->builder;
    Opening opening;
    TRY(read_opening(&builder->scratch, stream, &opening));
    if (!opening.found) return fail(error, "it holds no trace events");
    Envelope envelope = {0};
    envelope_add(&envelope, opening.before, false);
    bool is_export = variant != UNKNOWN && envelope.captures.length;
    if (is_export) {
        Str own = json_item(envelope.captures, (size_t)variant), processes = json_member(own, "pids");
        envelope_add(&envelope, own, false);
        assembler->processes =
            (Interval){parse_integer(json_item(processes, 0)), parse_integer(json_item(processes, 1))};
    }
    EventListEnd list;
    TRY(read_event_list(stream, opening.events, opening.size, options, assembler, &list));
    if (!opening.is_array && list.end == EVENTS_CLOSED) envelope_add(&envelope, buffer_str(&list.rest), true);
    return warn_of_ending(builder, &opening, &envelope, &list, assembler->counts.events) &&
           assembler_finish(assembler) && envelope_apply(&envelope, builder) &&
           (is_export || assembler->is_foreign || split_merged_ranks(builder, variant));
}

static bool read_events(const char *path, int64_t variant, const ReadOptions *options, Assembler *assembler,
                        Error *error) {
    Stream *stream;
    TRY(stream_open(&assembler->builder->scratch, path, &stream, error));
    bool done = read_stream(stream, variant, options, assembler, error);
    stream_close(stream);
    return done;
}

static bool read_trace(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    TRY(read_events(part->path, part->variant, options, &(Assembler){.builder = builder, .processes = ALL_TIME},
                    error));
    Capture *capture = builder->capture;
    capture->facts.is_system = part->is_system;
    if (span_count(capture) == 0 && capture->readings.count == 0 && part->variant == UNKNOWN) {
        if (capture->warnings.count == 0) return fail(error, "it holds no timed events");
        return fail(error, "it holds no timed events: it %s", capture_text(capture, capture->warnings.items[0]).data);
    }
    if (capture->facts.epoch == UNKNOWN && span_count(capture) &&
        max_i64(span_start(capture, 0), span_start(capture, (uint32_t)span_count(capture) / 2)) > EARLIEST_EPOCH_TIME)
        capture->facts.epoch = 0;
    return true;
}

bool read_foreign_trace(const char *path, const ReadOptions *options, ForeignTrace *trace, Error *error) {
    Builder builder;
    Assembler assembler = {.builder = &builder, .processes = ALL_TIME, .is_foreign = true};
    bool done = builder_init(&builder, &trace->capture) && read_events(path, UNKNOWN, options, &assembler, error);
    builder_free(&builder);
    trace->base_time = assembler.base_time > 0 ? assembler.base_time : UNKNOWN;
    return done;
}

const Reader chrome_trace_reader = {.format = "kineto", .cacheable = true, .sniff = sniff, .read = read_trace};
