#include "render/chrome_trace.h"

#include "base/json/tokens.h"
#include "model/args.h"
#include "render/flame.h"
#include "render/words.h"

#include <inttypes.h>

enum { PROCESSES_PER_PIECE = 1000 };

typedef struct {
    int64_t process, thread;
} Place;

typedef struct {
    TraceWriter *writer;
    const TracePiece *piece;
    const Capture *capture;
    Arena arena;
    Place *places; // by track
    Buffer args;
    int64_t next_step;
} Job;

#define put(writer, ...) buffer_format(&(writer)->arena, &(writer)->text, __VA_ARGS__)

static bool put_text(TraceWriter *writer, Str text) { return json_encode(&writer->arena, &writer->text, text); }

static void flush(TraceWriter *writer) {
    if (writer->text.count) fwrite(writer->text.items, 1, writer->text.count, writer->out);
    writer->text.count = 0;
}

static int64_t first_process(const TracePiece *piece) { return ((int64_t)piece->index + 1) * PROCESSES_PER_PIECE; }

static bool put_number(TraceWriter *writer, const char *key, int64_t value) {
    return value == UNKNOWN || put(writer, ", \"%s\": %" PRId64, key, value);
}

static bool put_microseconds(TraceWriter *writer, const char *key, int64_t ns) {
    return put(writer, ", \"%s\": %s%lld.%03lld", key, ns < 0 ? "-" : "", llabs(ns / 1000), llabs(ns % 1000));
}

bool trace_begin(TraceWriter *writer, int64_t origin) {
    return put(writer, "{\"schemaVersion\": 1, \"displayTimeUnit\": \"ms\"") &&
           put_number(writer, "baseTimeNanoseconds", origin) && put(writer, ",\n\"stepscopeCaptures\": [");
}

bool trace_list_piece(TraceWriter *writer, const TracePiece *piece) {
    const Capture *capture = piece->capture;
    TRY(put(writer, "%s\n{\"pids\": [%" PRId64 ", %" PRId64 "]", piece->index ? "," : "", first_process(piece),
            first_process(piece) + PROCESSES_PER_PIECE));
    if (piece->rank != UNKNOWN)
        TRY(put(writer, ", \"distributedInfo\": {\"rank\": %" PRId64, piece->rank) &&
            put_number(writer, "world_size", capture->facts.world_size) && put(writer, "}"));
    if (capture->facts.host)
        TRY(put(writer, ", \"host_name\": ") && put_text(writer, capture_text(capture, capture->facts.host)));
    TRY(put(writer, ", \"deviceProperties\": ["));
    for (size_t i = 0; i < capture->devices.count; i++) {
        const Device *device = &capture->devices.items[i];
        TRY(put(writer, "%s{\"name\": ", i ? ", " : "") && put_text(writer, capture_text(capture, device->name)) &&
            put_number(writer, "id", device->id) && put_number(writer, "totalGlobalMem", device->memory_bytes) &&
            put_number(writer, "computeMajor", device->major) && put_number(writer, "computeMinor", device->minor) &&
            put_number(writer, "numSms", device->multiprocessors) &&
            put(writer, ", \"warpSize\": %d}", device->is_amd ? 64 : 32));
    }
    return put(writer, "]}");
}

void trace_begin_events(TraceWriter *writer) {
    flush(writer);
    fputs("\n],\n\"traceEvents\": [", writer->out);
}

static bool open_event(Job *job, char phase, Str name, Place place) {
    TraceWriter *writer = job->writer;
    if (writer->text.count > 1 << 16) flush(writer);
    return put(writer, "%s\n{\"ph\": \"%c\", \"pid\": %" PRId64 ", \"tid\": %" PRId64 ", \"name\": ",
               writer->events++ ? "," : "", phase, place.process, place.thread) &&
           put_text(writer, name);
}

static bool open_timed_event(Job *job, char phase, Str name, Place place, int64_t time) {
    return open_event(job, phase, name, place) &&
           put_microseconds(job->writer, "ts", add_capped(time, job->piece->shift));
}

static bool put_name(Job *job, Str kind, Place place, const char *name) {
    return name && open_event(job, 'M', kind, place) && put(job->writer, ", \"args\": {\"name\": ") &&
           put_text(job->writer, str(name)) && put(job->writer, "}}");
}

static const char *process_title(Job *job, const Track *track) {
    const Capture *capture = job->capture;
    const char *host = capture_text(capture, capture->facts.host).data;
    if (job->piece->rank == UNKNOWN) return text_format(&job->arena, "system %s", host);
    if (!track) return text_format(&job->arena, "rank %" PRId64 " counters", job->piece->rank);
    if (track->kind == TRACK_DEVICE && track->device != UNKNOWN)
        return text_format(&job->arena, "rank %" PRId64 " GPU %" PRId64, job->piece->rank, track->device);
    return text_format(&job->arena, "rank %" PRId64 " %s %s", job->piece->rank,
                       track->kind == TRACK_WORKER ? "loader worker" : "process",
                       capture_text(capture, track->process).data);
}

static bool place_tracks(Job *job) {
    const Capture *capture = job->capture;
    IntMap processes = {0};
    TRY(job->places = arena_new(&job->arena, Place, capture->tracks.count));
    for (size_t i = 0; i < capture->tracks.count; i++) {
        const Track *track = &capture->tracks.items[i];
        int64_t key = (int64_t)track->process * 2 + (track->kind == TRACK_DEVICE);
        uint32_t number = int_map_get(&processes, key);
        bool is_new = number == NO_ROW && track->count;
        if (is_new)
            TRY(int_map_put(&job->arena, &processes, key,
                            number = (uint32_t)min_size(processes.count + 1, PROCESSES_PER_PIECE - 1)));
        // Thread ids are unique in the whole file, as Perfetto expects of one machine.
        job->places[i] = (Place){first_process(job->piece) + (number == NO_ROW ? 0 : number), 0};
        job->places[i].thread = (int64_t)++job->writer->next_thread;
        if (is_new) TRY(put_name(job, STR("process_name"), job->places[i], process_title(job, track)));
        const char *thread = capture_text(capture, track->thread_name ? track->thread_name : track->thread).data;
        if (track->count) TRY(put_name(job, STR("thread_name"), job->places[i], thread));
    }
    return true;
}

// Adds the span's classes, and its device, stream and correlation where its arguments lack them.
static bool put_args(Job *job, const Label *label, uint64_t values, const Track *track, int64_t correlation) {
    TraceWriter *writer = job->writer;
    job->args.count = 0;
    TRY(args_write(&job->arena, &job->args, job->capture, label, values) && put(writer, ", \"cat\": ") &&
        put_text(writer, capture_text(job->capture, label->category)) &&
        put(writer, ", \"args\": %.*s", (int)job->args.count - 1, job->args.items));
    Str args = buffer_str(&job->args);
    const char *comma = args.length > 2 ? "," : "";
    if (!str_has(args, "\"stepscope\":")) {
        TRY(put(writer, "%s\"stepscope\":[\"%s\",\"%s\"", comma, kind_name(label->kind),
                label->role ? role_name(label->role) : ""));
        int64_t number = label->role == ROLE_STEP && label->number == UNKNOWN ? job->next_step++ : label->number;
        TRY(number == UNKNOWN ? put(writer, "]") : put(writer, ",%" PRId64 "]", number));
    }
    if (is_on_device(label->kind) && !str_has(args, "\"device\":")) TRY(put_number(writer, "device", track->device));
    if (is_on_device(label->kind) && !str_has(args, "\"stream\":")) TRY(put_number(writer, "stream", track->stream));
    if (label->role == ROLE_DEFERRED && correlation != UNKNOWN)
        correlation = add_capped(correlation, job->piece->shift);
    bool is_link = is_device_work(label->kind) || label->kind == KIND_RUNTIME || label->role == ROLE_PROGRAM ||
                   label->role == ROLE_DEFERRED;
    if (is_link && !str_has(args, "\"correlation\":")) TRY(put_number(writer, "correlation", correlation));
    return put(writer, "}}");
}

static bool put_flow(Job *job, char phase, uint32_t row) {
    return open_timed_event(job, phase, STR("launch"), job->places[span_track(job->capture, row)],
                            span_start(job->capture, row)) &&
           put(job->writer, ", \"cat\": \"launch\", \"id\": %" PRIu64 "%s}", job->writer->next_flow,
               phase == 'f' ? ", \"bp\": \"e\"" : "");
}

static bool put_span(Job *job, uint32_t row) {
    const Capture *capture = job->capture;
    uint32_t track = span_track(capture, row), launch = span_launch(capture, row);
    Label label = *span_label(capture, row);
    if (job->piece->choices[row] == SPAN_CONTEXT) {
        label.kind = KIND_DEVICE_PHASE;
        label.args = 0;
    }
    TRY(open_timed_event(job, 'X', span_name(capture, row), job->places[track], span_start(capture, row)) &&
        put_microseconds(job->writer, "dur", span_duration(capture, row)) &&
        put_args(job, &label, capture->spans.values.items[row], &capture->tracks.items[track],
                 capture->spans.correlation.items[row]));
    if (launch == NO_ROW || !job->piece->choices[launch] || !is_device_work(label.kind)) return true;
    job->writer->next_flow++;
    return put_flow(job, 's', launch) && put_flow(job, 'f', row);
}

static bool put_allocation(Job *job, const Allocation *event) {
    TraceWriter *writer = job->writer;
    return open_timed_event(job, 'i', STR("[memory]"), job->places[event->track], event->time) &&
           put(writer,
               ", \"cat\": \"cpu_instant_event\", \"s\": \"t\", \"args\": {\"Device Type\": %d, \"Device Id\": %d",
               event->device >= 0, event->device) &&
           put_number(writer, "Bytes", event->bytes) && put_number(writer, "Addr", event->address) &&
           put_number(writer, "Total Allocated", event->allocated) &&
           put_number(writer, "Total Reserved", event->reserved) && put(writer, "}}");
}

static bool put_readings(Job *job) {
    const Capture *capture = job->capture;
    Place place = {first_process(job->piece), 0};
    if (capture->readings.count) TRY(put_name(job, STR("process_name"), place, process_title(job, NULL)));
    for (size_t i = 0; i < capture->readings.count; i++) {
        const Reading *reading = &capture->readings.items[i];
        const Series *series = &capture->series.items[reading->series];
        if (!interval_holds(job->piece->time, reading->time)) continue;
        job->args.count = 0;
        TRY(buffer_format(&job->arena, &job->args, "%s%s%s%s%s%s", capture_text(capture, series->metric).data,
                          series->device ? " " : "", capture_text(capture, series->device).data,
                          series->unit ? " (" : "", capture_text(capture, series->unit).data,
                          series->unit ? ")" : "") &&
            open_timed_event(job, 'C', buffer_str(&job->args), place, reading->time) &&
            put(job->writer, ", \"args\": {\"value\": %s}}", exact_real(reading->value).text));
    }
    return true;
}

static bool put_flame(Job *job, const Profile *profile, const U32Vec *rows, Place place) {
    const Capture *capture = job->capture;
    FlameBoxes boxes = {0};
    TRY(lay_out_flame(&job->arena, capture, rows, &boxes));
    for (size_t i = 0; i < boxes.count; i++) {
        const Frame *frame = stack_frame(capture, boxes.items[i].stack);
        TRY(open_timed_event(job, 'X', capture_text(capture, frame->function), place,
                             add_capped(profile->time.start, boxes.items[i].offset)) &&
            put_microseconds(job->writer, "dur", boxes.items[i].length) &&
            put(job->writer, ", \"cat\": \"python_profile\", \"args\": {\"file\": ") &&
            put_text(job->writer, capture_text(capture, frame->file)) &&
            put_number(job->writer, "line", frame->line ? frame->line : UNKNOWN) && put(job->writer, "}}"));
    }
    return true;
}

// A Python profile has no timeline, so it is drawn as a flame graph over the time that it covered.
static bool put_profiles(Job *job) {
    const Capture *capture = job->capture;
    U32Vec *rows = arena_new(&job->arena, U32Vec, capture->profiles.count);
    TRY(rows);
    for (uint32_t i = 0; i < capture->profile_stacks.count; i++)
        TRY(vec_push(&job->arena, &rows[capture->profile_stacks.items[i].profile], i));
    Place place = {first_process(job->piece) + PROCESSES_PER_PIECE - 1, 0};
    for (size_t i = 0; i < capture->profiles.count; i++) {
        const Profile *profile = &capture->profiles.items[i];
        if (!interval_holds(job->piece->time, profile_middle(profile))) continue;
        if (!place.thread) TRY(put_name(job, STR("process_name"), place, "Python profile (totals, not a timeline)"));
        if (!place.thread || profile->thread) place.thread = (int64_t)++job->writer->next_thread;
        if (profile->thread) TRY(put_name(job, STR("thread_name"), place, capture_text(capture, profile->thread).data));
        TRY(put_flame(job, profile, &rows[i], place));
    }
    return true;
}

static bool put_piece(Job *job) {
    const Capture *capture = job->capture;
    TRY(place_tracks(job));
    for (size_t i = 0; i < capture->order.count && !ferror(job->writer->out); i++)
        if (job->piece->choices[capture->order.items[i]]) TRY(put_span(job, capture->order.items[i]));
    for (size_t i = 0; i < capture->instants.count; i++) {
        const Instant *instant = &capture->instants.items[i];
        const Label *label = &capture->labels.items[instant->label];
        if (interval_holds(job->piece->time, instant->time))
            TRY(open_timed_event(job, 'i', capture_text(capture, label->name), job->places[instant->track],
                                 instant->time) &&
                put(job->writer, ", \"s\": \"t\"") &&
                put_args(job, label, instant->values, &capture->tracks.items[instant->track], UNKNOWN));
    }
    for (size_t i = 0; i < capture->allocations.count; i++)
        if (interval_holds(job->piece->time, capture->allocations.items[i].time))
            TRY(put_allocation(job, &capture->allocations.items[i]));
    return put_profiles(job) && put_readings(job);
}

bool trace_write_piece(TraceWriter *writer, const TracePiece *piece) {
    Job job = {.writer = writer, .piece = piece, .capture = piece->capture, .next_step = piece->first_step};
    bool done = put_piece(&job);
    arena_free(&job.arena);
    return done;
}

void trace_end(TraceWriter *writer) {
    flush(writer);
    fputs("\n]}\n", writer->out);
}
