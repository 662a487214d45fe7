// One span in full, and the search for the next by name.
#include "analyze/steps/loop.h"
#include "model/args.h"
#include "pages/timeline/timeline.h"

enum { MOST_ARROWS = 200 };

static bool is_within(const Capture *capture, uint32_t row, uint32_t outer) {
    return row != NO_ROW && span_track(capture, row) == span_track(capture, outer) &&
           span_start(capture, row) >= span_start(capture, outer) && span_end(capture, row) <= span_end(capture, outer);
}

static void put_launches(Json *json, const Board *board, uint32_t row) {
    const Capture *capture = board->capture;
    int64_t count = 0, time = 0;
    json_open(json, "arrows", '[');
    if (span_launch(capture, row) != NO_ROW) put_arrow(json, board, row);
    for (uint32_t work = 0; work < span_count(capture) && !is_on_device(span_kind(capture, row)); work++) {
        if (!is_within(capture, span_launch(capture, work), row) || !is_device_work(span_kind(capture, work))) continue;
        if (count++ < MOST_ARROWS) put_arrow(json, board, work);
        time = add_capped(time, span_duration(capture, work));
    }
    json_close(json, ']');
    json_put(json, "launched", integer(count));
    json_put(json, "device_ns", count ? integer(time) : NO_VALUE);
}

static bool put_span(Ask *ask, const Board *board, uint32_t row) {
    Json *json = &ask->answer;
    const Capture *capture = board->capture;
    const Label *label = span_label(capture, row);
    const Loop *loop = find_loop(&board->member->analysis);
    Scope scope = {.arena = &ask->arena, .capture = capture};
    Buffer args = {0};
    TRY(loop && args_write(&ask->arena, &args, capture, label, capture->spans.values.items[row]) &&
        scope_write_stack(&scope, label->stack));
    uint32_t launch = span_launch(capture, row);
    bool has_issue = !is_device_work(label->kind) || launch != NO_ROW;
    const Step *step = has_issue ? step_at(loop, issue_time(capture, row)) : NULL;
    json_put(json, "step", step && !step->is_eval ? integer(step->number) : NO_VALUE);
    json_put(json, "category", scope_text(&scope, label->category));
    json_put(json, "operator", span_name_or_null(capture, innermost_operator(capture, launch)));
    json_put(json, "args", text(buffer_str(&args)));
    json_put(json, "stack", text_or_null(buffer_str(&scope.text)));
    put_launches(json, board, row);
    return true;
}

bool answer_span(Ask *ask, Error *error) {
    Board board;
    const Band *band;
    int64_t row = ask_number(ask, "id", NO_ROW, 0, NO_ROW);
    TRY(open_band(ask, str(ask_text(ask, "band")), &board, &band, error));
    bool done = band->kind == BAND_SPANS && (size_t)row < span_count(board.capture)
                    ? put_span(ask, &board, (uint32_t)row)
                    : fail(error, "there is no such span");
    member_release(board.member);
    return done;
}

typedef struct {
    Ask *ask;
    const char *text;
    int64_t direction, from;
    int64_t count;
    uint64_t nearest;
    Json hit;
} SpanSearch;

// How far the search has to go to `time`. What lies behind it comes round after all that lies ahead.
static uint64_t distance_to(const SpanSearch *search, int64_t time) {
    uint64_t ahead = (uint64_t)time - (uint64_t)search->from;
    return (search->direction > 0 ? ahead : 0 - ahead) - 1;
}

static bool search_capture(void *context, Member *member, Scope *scope) {
    SpanSearch *search = context;
    const Capture *capture = scope->capture;
    bool *matches = arena_new(scope->arena, bool, capture->labels.count);
    Board board;
    TRY(matches && board_of(search->ask, member, &board));
    for (size_t i = 0; i < capture->labels.count; i++)
        matches[i] = strcasestr(capture_text(capture, capture->labels.items[i].name).data, search->text) != NULL;
    uint32_t best = NO_ROW;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (!matches[capture->spans.label.items[row]] || !scope_has_span(scope, row)) continue;
        uint64_t distance = distance_to(search, add_capped(span_start(capture, row), member->shift));
        if (search->count++ && distance >= search->nearest) continue;
        search->nearest = distance;
        best = row;
    }
    if (best == NO_ROW) return true;
    search->hit.text.count = 0;
    json_open(&search->hit, NULL, '{');
    put_place(&search->hit, &board, best);
    json_put(&search->hit, "kind", word(kind_name(span_kind(capture, best))));
    json_close(&search->hit, '}');
    return !search->hit.failed;
}

bool answer_search(Ask *ask, Error *error) {
    SpanSearch search = {.ask = ask,
                         .text = ask_text(ask, "text"),
                         .direction = ask_number(ask, "direction", 1, -1, 1),
                         .from = ask_number(ask, "from", -1, -LATEST_TIME, LATEST_TIME)};
    bool done = !search.text || (ask_first_ranks(ask, &(size_t){0}) && ask_visit(ask, search_capture, &search, error));
    json_put(&ask->answer, "count", integer(search.count));
    if (search.count) json_nest(&ask->answer, "hit", buffer_str(&search.hit.text));
    arena_free(&search.hit.arena);
    return done;
}
