// Spans and steps as smdebug's trace events.
#include "analyze/steps/loop.h"
#include "base/json/tokens.h"
#include "base/search.h"
#include "compat/smdebug/tracks.h"
#include "model/args.h"
#include "read/classify/arg_keys.h"

static const Column columns[] = {
    {"start_ns", UNIT_TIME},     {"end_ns", UNIT_TIME},      {"event_name", UNIT_TEXT}, {"metric", UNIT_TEXT},
    {"event_phase", UNIT_TEXT},  {"node_id", UNIT_TEXT},     {"pid", UNIT_ID},          {"tid", UNIT_ID},
    {"step", UNIT_ID},           {"bytes", UNIT_BYTES},      {"file_type", UNIT_TEXT},  {"worker_id", UNIT_ID},
    {"num_workers", UNIT_COUNT}, {"pin_memory", UNIT_COUNT}, {"args", UNIT_TEXT},
};

enum { STEP, PID, THREAD_ID, TID, BYTES, WORKER, WORKERS, PINNED, NUMBER_COUNT, LAYER = NUMBER_COUNT, NAME, KEY_COUNT };

static const char *const keys[KEY_COUNT] = {"step_num",  "pid",         "thread_id",    "tid",        "bytes_fetched",
                                            "worker_id", "num_workers", ARG_KEY_PINNED, "layer_name", "name"};

typedef struct {
    ArgPlace of_key[KEY_COUNT];
} ArgPlaces;

typedef struct {
    Interval time;
    Str name, metric, track, args;
    const TrackIds *place;
    int64_t numbers[NUMBER_COUNT];
} SmdebugEvent;

typedef struct {
    Visit *visit;
    const TrackIds *places;
    const Loop *loop;    // NULL for SageMaker's files, whose events carry their steps
    U32Vec args_of_text; // by the id of a label's arguments: one more than their row in `args`
    VEC(ArgPlaces) args;
    Buffer track, metric, json;
} EventLister;

static bool is_asked(const Visit *visit, Interval time) {
    return date_of(visit, time.start) < visit->window.end && date_of(visit, time.end) >= visit->window.start;
}

static int64_t first_known(int64_t a, int64_t b) { return a == UNKNOWN ? b : a; }

static bool add_event(const Visit *visit, const SmdebugEvent *event) {
    const int64_t *numbers = event->numbers;
    const TrackIds *place = event->place;
    return table_add(&visit->call->table, integer(date_of(visit, event->time.start)),
                     integer(date_of(visit, event->time.end)), text(event->name), text(event->metric),
                     text(event->track), text(place->node), or_absent(first_known(numbers[PID], place->pid)),
                     or_absent(first_known(numbers[THREAD_ID], first_known(numbers[TID], place->tid))),
                     or_absent(numbers[STEP]), or_absent(numbers[BYTES]), text(place->file_type),
                     or_absent(numbers[WORKER]), or_absent(numbers[WORKERS]), or_absent(numbers[PINNED]),
                     text(event->args));
}

static SmdebugEvent plain_event(Interval time, Str name, const TrackIds *place) {
    SmdebugEvent event = {.time = time, .name = name, .metric = name, .track = name, .place = place};
    for (size_t i = 0; i < NUMBER_COUNT; i++) event.numbers[i] = UNKNOWN;
    return event;
}

static const ArgPlace *find_args(EventLister *lister, const Label *label) {
    const Visit *visit = lister->visit;
    if (!vec_cover(visit->arena, &lister->args_of_text, label->args)) return NULL;
    uint32_t *known = &lister->args_of_text.items[label->args];
    if (!*known) {
        ArgPlaces places;
        for (size_t i = 0; i < KEY_COUNT; i++) places.of_key[i] = arg_with_key(visit->capture, label, keys[i]);
        if (!vec_push(visit->arena, &lister->args, places)) return NULL;
        *known = (uint32_t)lister->args.count;
    }
    return lister->args.items[*known - 1].of_key;
}

static bool read_numbers(EventLister *lister, uint32_t row, size_t first, int64_t numbers[NUMBER_COUNT]) {
    const Capture *capture = lister->visit->capture;
    const ArgPlace *places = find_args(lister, span_label(capture, row));
    TRY(places);
    for (size_t i = first; i < NUMBER_COUNT; i++) {
        if (!places[i].text.length) continue;
        Str value = json_unquoted(arg_value(capture, row, places[i]));
        numbers[i] = i == PINNED ? str_is_any(value, "true True 1") : parse_integer(value);
    }
    return true;
}

static bool read_args(EventLister *lister, uint32_t row, SmdebugEvent *event) {
    const Visit *visit = lister->visit;
    const Capture *capture = visit->capture;
    const Label *label = span_label(capture, row);
    const ArgPlace *places = find_args(lister, label);
    TRY(places);
    ArgPlace name = places[places[LAYER].text.length ? LAYER : NAME];
    lister->metric.count = lister->json.count = 0;
    if (name.text.length) TRY(json_decode(visit->arena, &lister->metric, arg_value(capture, row, name)));
    event->metric = name.text.length ? buffer_str(&lister->metric) : event->name;
    if (visit->call->table.column_count == COUNT_OF(columns) && label->args) {
        TRY(args_write(visit->arena, &lister->json, capture, label, capture->spans.values.items[row]));
        event->args = buffer_str(&lister->json);
    }
    return read_numbers(lister, row, STEP, event->numbers);
}

// A recording has the loader's settings on its requests, where smdebug has them on the making of its iterator.
static bool describe_iterator(EventLister *lister, SmdebugEvent *event) {
    const Capture *capture = lister->visit->capture;
    const U32Vec *by_role = spans_by_role(&lister->visit->member->analysis);
    TRY(by_role);
    const U32Vec *requests = &by_role[ROLE_INPUT];
    size_t next = FIRST_WHERE(at, 0, requests->count, span_start(capture, requests->items[at]) >= event->time.end);
    if (next == requests->count) return true;
    int64_t workers = span_label(capture, requests->items[next])->number;
    if (workers != UNKNOWN)
        event->name = event->metric =
            workers ? STR("_MultiProcessingDataLoaderIter.__init__") : STR("_SingleProcessDataLoaderIter.__init__");
    return read_numbers(lister, requests->items[next], WORKERS, event->numbers);
}

static int64_t step_number(const EventLister *lister, int64_t time) {
    const Step *step = step_at(lister->loop, time);
    return step ? step->number : UNKNOWN;
}

static bool add_span(EventLister *lister, uint32_t row) {
    const Visit *visit = lister->visit;
    const Capture *capture = visit->capture;
    SmdebugEvent event =
        plain_event(span_interval(capture, row), span_name(capture, row), &lister->places[span_track(capture, row)]);
    event.track = capture_text(capture, span_label(capture, row)->category);
    if (lister->loop) TRY(name_span(visit, row, &lister->track, &event.track, &event.name));
    if (lister->loop && !event.track.length) return true;
    TRY(read_args(lister, row, &event));
    if (lister->loop) event.numbers[STEP] = step_number(lister, issue_time(capture, row));
    if (lister->loop && span_role(capture, row) == ROLE_INPUT_START) TRY(describe_iterator(lister, &event));
    return add_event(visit, &event);
}

static bool add_steps(const EventLister *lister) {
    const Loop *loop = lister->loop;
    const TrackIds *place = &lister->places[loop->track == NO_ROW ? lister->visit->capture->tracks.count : loop->track];
    for (size_t i = 0; i < loop->steps.count; i++) {
        const Step *step = &loop->steps.items[i];
        SmdebugEvent event =
            plain_event(step->time, step->is_eval ? STR("Step:ModeKeys.EVAL") : STR("Step:ModeKeys.TRAIN"), place);
        event.numbers[STEP] = step->number;
        if (is_asked(lister->visit, event.time)) TRY(add_event(lister->visit, &event));
    }
    return true;
}

// A worker lives from the start of its first batch to the end of its last.
static bool add_worker(const EventLister *lister, uint32_t track_row) {
    const Capture *capture = lister->visit->capture;
    const Track *track = &capture->tracks.items[track_row];
    Interval life = {INT64_MAX, -INT64_MAX};
    for (uint32_t i = 0; i < track->count; i++) {
        uint32_t row = track_rows(capture, track)[i];
        if (span_role(capture, row) == ROLE_WORKER_BATCH)
            life = (Interval){min_i64(life.start, span_start(capture, row)), max_i64(life.end, span_end(capture, row))};
    }
    SmdebugEvent event = plain_event(life, STR("DataLoaderWorker"), &lister->places[track_row]);
    return life.start > life.end || !is_asked(lister->visit, life) || add_event(lister->visit, &event);
}

static bool add_events(Visit *visit) {
    const Capture *capture = visit->capture;
    EventLister lister = {.visit = visit, .places = place_tracks(visit)};
    TRY(lister.places);
    if (!visit->is_sagemaker) TRY((lister.loop = find_loop(&visit->member->analysis)) && add_steps(&lister));
    for (uint32_t row = 0; row < span_count(capture); row++)
        if (is_asked(visit, span_interval(capture, row))) TRY(add_span(&lister, row));
    for (uint32_t row = 0; row < capture->tracks.count && lister.loop; row++)
        if (capture->tracks.items[row].kind == TRACK_WORKER) TRY(add_worker(&lister, row));
    return true;
}

// The option `last_column` leaves out those after it, which saves their time and memory.
LIBRARY_CALL(smdebug_events) {
    size_t count = 1;
    while (count < COUNT_OF(columns) && !str_is(str(call_option(call, "last_column")), columns[count - 1].name))
        count++;
    table_init(&call->table, columns, count);
    return visit_captures(call, VISIT_RANKS, add_events, NULL, error);
}
