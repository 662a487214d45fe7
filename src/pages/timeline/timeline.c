// The timeline at the screen's resolution. A box is five numbers: start, length, index in `names`, id, and how full it
// is in percent. Pieces too narrow to tell apart become one box, whose id is minus their count.
#include "pages/timeline/timeline.h"

#include "analyze/steps/loop.h"

#include <inttypes.h>

enum { PIXELS_PER_BOX = 2, SIMILAR_FILL = 25, MOST_BYTES = 32 << 20 };

typedef struct {
    Interval time;
    int64_t busy, count;
    uint32_t row, look;
} Box;

typedef struct {
    PageRequest *request;
    Interval window;
    int64_t grain; // the least time that gets a box of its own
    Json names, arrows;
    IntMap name_places;
    size_t most_bytes;
    bool is_exact;

    CaptureTimeline timeline;
    const Band *band;
} Drawing;

static const char *cause_of_role(Role role) {
    if (is_input(role) || role == ROLE_WORKER_BATCH || role == ROLE_AWAITED_INPUT) return cause_name(CAUSE_INPUT);
    if (is_forward(role) || role == ROLE_BACKWARD) return cause_name(CAUSE_COMPUTE);
    switch (role) {
    case ROLE_UPDATE:
    case ROLE_OPTIMIZER: return cause_name(CAUSE_OPTIMIZER);
    case ROLE_COLLECTIVE:
    case ROLE_COLLECTIVE_CALL: return cause_name(CAUSE_COMMUNICATION);
    case ROLE_TRACING:
    case ROLE_COMPILE: return cause_name(CAUSE_COMPILE);
    case ROLE_CHECKPOINT: return cause_name(CAUSE_CHECKPOINT);
    case ROLE_GC: return cause_name(CAUSE_GC);
    case ROLE_PROFILER: return cause_name(CAUSE_PROFILER);
    case ROLE_TRANSFER: return cause_name(CAUSE_TRANSFER);
    default: return NULL;
    }
}

// Equal for pieces of one colour.
static uint32_t look_of(const Drawing *drawing, uint32_t row) {
    if (drawing->band->kind == BAND_STEPS) return drawing->timeline.member->analysis.loop->steps.items[row].is_eval;
    if (drawing->band->kind == BAND_BUDGET) return row;
    const Label *label = span_label(drawing->timeline.capture, row);
    return label->role * KIND_COUNT + label->kind;
}

// An array: the name, the kind, and the cause that gives it its colour.
static void put_name(Drawing *drawing, uint32_t row) {
    char title[48];
    Value name;
    const char *kind = "budget", *cause = NULL;
    if (drawing->band->kind == BAND_BUDGET) {
        name = word(cause = cause_name((Cause)row));
    } else if (drawing->band->kind == BAND_STEPS) {
        const Step *step = &drawing->timeline.member->analysis.loop->steps.items[row];
        snprintf(title, sizeof title, "%s %" PRId64, step->is_eval ? "eval" : "step", step->number);
        name = word(title);
        kind = "step";
        cause = step->is_eval ? cause_name(CAUSE_EVAL) : NULL;
    } else {
        name = text(span_name(drawing->timeline.capture, row));
        kind = kind_name(span_kind(drawing->timeline.capture, row));
        cause = cause_of_role(span_role(drawing->timeline.capture, row));
    }
    json_open(&drawing->names, NULL, '[');
    json_put(&drawing->names, NULL, name);
    json_put(&drawing->names, NULL, word(kind));
    json_put(&drawing->names, NULL, word(cause));
    json_close(&drawing->names, ']');
}

static bool find_name(Drawing *drawing, uint32_t row, uint32_t *place) {
    BandKind kind = drawing->band->kind;
    int64_t key = (int64_t)(drawing->timeline.index << 34 | (size_t)kind << 32 |
                            (kind == BAND_SPANS ? drawing->timeline.capture->spans.label.items[row] : row));
    if ((*place = int_map_get(&drawing->name_places, key)) != NO_ROW) return true;
    *place = (uint32_t)drawing->name_places.count;
    put_name(drawing, row);
    return int_map_put(&drawing->request->arena, &drawing->name_places, key, *place);
}

static int64_t fill_of(const Box *box) {
    return interval_length(box->time) ? llround(100 * (double)box->busy / (double)interval_length(box->time)) : 100;
}

static bool put_box(Drawing *drawing, const Box *box) {
    Json *json = &drawing->request->answer;
    uint32_t name;
    if (box->count == 0) return true;
    TRY(find_name(drawing, box->row, &name));
    int64_t numbers[] = {add_capped(box->time.start, drawing->timeline.member->shift), interval_length(box->time), name,
                         box->count == 1 ? box->row : -box->count, fill_of(box)};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) json_put(json, NULL, integer(numbers[i]));
    drawing->is_exact &= box->count == 1;
    if (box->count == 1 && drawing->band->kind == BAND_SPANS &&
        span_launch(drawing->timeline.capture, box->row) != NO_ROW)
        put_arrow(&drawing->arrows, &drawing->timeline, box->row);
    return true;
}

// The piece at *next if it is wide enough; else all the narrow ones that start in its grain. Grains are counted from
// the capture's start and not the window's, so that boxes keep still while the window moves.
static Box take_box(const Drawing *drawing, const Lane *lane, size_t *next) {
    size_t first = *next, end = first + 1;
    int64_t start = lane->items[first].start, grain = drawing->grain;
    if (grain > 1 && interval_length(piece_time(lane, first)) < grain) {
        end = first_starting_at(lane, end,
                                start + grain - max_i64(start - drawing->timeline.capture->facts.start, 0) % grain);
        if (end > first + 1 && interval_length(piece_time(lane, end - 1)) >= grain) end--;
    }
    *next = end;
    uint32_t row = lane->items[typical_piece(lane, first, end)].row;
    return (Box){{start, piece_time(lane, end - 1).end},
                 busy_before(lane, end) - busy_before(lane, first),
                 (int64_t)(end - first),
                 row,
                 look_of(drawing, row)};
}

static bool look_as_one(const Drawing *drawing, const Box *a, const Box *b) {
    return a->count > 1 && b->count > 1 && a->look == b->look && b->time.start - a->time.end < drawing->grain / 2 &&
           llabs(fill_of(a) - fill_of(b)) < SIMILAR_FILL;
}

static bool is_full(const Drawing *drawing) {
    return drawing->request->answer.text.count + drawing->names.text.count + drawing->arrows.text.count >
           drawing->most_bytes;
}

static bool put_lane(Drawing *drawing, const Lane *lane) {
    int64_t shift = drawing->timeline.member->shift, start = add_capped(drawing->window.start, -shift),
            end = add_capped(drawing->window.end, -shift);
    size_t next = first_starting_at(lane, 0, start);
    if (next > 0 && piece_time(lane, next - 1).end > start) next--;
    Box held = {0};
    while (next < lane->count && lane->items[next].start <= end && !is_full(drawing)) {
        Box box = take_box(drawing, lane, &next);
        if (look_as_one(drawing, &held, &box)) {
            held = (Box){
                {held.time.start, box.time.end}, held.busy + box.busy, held.count + box.count, held.row, held.look};
            continue;
        }
        TRY(put_box(drawing, &held));
        held = box;
    }
    return put_box(drawing, &held);
}

static bool put_band(Drawing *drawing, const Band *band, Interval lanes) {
    Json *json = &drawing->request->answer;
    drawing->band = band;
    TRY(band->kind != BAND_STEPS || find_loop(&drawing->timeline.member->analysis));
    json_open(json, NULL, '{');
    put_band_id(json, "id", &drawing->timeline, (size_t)(band - drawing->timeline.layout->bands.items));
    json_open(json, "lanes", '[');
    for (size_t i = 0; i < band->lanes.count; i++) {
        json_open(json, NULL, '[');
        if (interval_holds(lanes, (int64_t)i)) TRY(put_lane(drawing, &band->lanes.items[i]));
        json_close(json, ']');
    }
    json_close(json, ']');
    json_close(json, '}');
    return true;
}

static bool put_all_bands(void *context, Member *member, Scope *scope) {
    Drawing *drawing = context;
    (void)scope;
    TRY(timeline_of(drawing->request, member, &drawing->timeline));
    for (size_t i = 0; i < drawing->timeline.layout->bands.count; i++)
        TRY(put_band(drawing, &drawing->timeline.layout->bands.items[i], ALL_TIME));
    return true;
}

// `wanted` has a word for each band: "ID:FIRST_LANE:END_LANE".
static bool put_wanted_bands(Drawing *drawing, Str wanted, Error *error) {
    // Each capture is held until the next band has its own, so that it is not loaded again for every band.
    Member *held = NULL;
    bool done = true;
    for (Str item; done && (item = str_take_word(&wanted)).length;) {
        const Band *band;
        if (!(done = open_band(drawing->request, str_take(&item, ':'), &drawing->timeline, &band, error))) break;
        if (held) member_release(held);
        held = drawing->timeline.member;
        int64_t first = parse_integer(str_take(&item, ':'));
        done = put_band(drawing, band, (Interval){first, parse_integer(item)});
    }
    if (held) member_release(held);
    return done;
}

bool answer_timeline(PageRequest *request, Error *error) {
    Json *json = &request->answer;
    Drawing drawing = {.request = request,
                       .is_exact = true,
                       .most_bytes = (size_t)request_number(request, "bytes", MOST_BYTES, 0, MOST_BYTES)};
    TRY(narrow_to_first_ranks(request, &(size_t){0}) && request_window(request, &drawing.window, error));
    int64_t pixels = request_number(request, "pixels", 1200, PIXELS_PER_BOX, INT64_MAX);
    drawing.grain = max_i64(interval_length(drawing.window) / (pixels / PIXELS_PER_BOX), 1);
    const char *wanted = request_text(request, "bands");
    json_open(json, "bands", '[');
    bool done = wanted ? put_wanted_bands(&drawing, str(wanted), error)
                       : visit_selected_captures(request, put_all_bands, &drawing, error);
    json_close(json, ']');
    json_flag(json, "cut", is_full(&drawing));
    json_flag(json, "exact", drawing.is_exact);
    json_put(json, "start", integer(drawing.window.start));
    json_put(json, "end", integer(drawing.window.end));
    json_list(json, "names", &drawing.names);
    json_list(json, "arrows", &drawing.arrows);
    return done;
}
