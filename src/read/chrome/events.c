#include "read/chrome/events.h"

#include "base/hash.h"
#include "base/input_limits.h"
#include "model/capture.h"
#include "read/chrome/repair.h"
#include "read/chrome/template.h"

#define MOST_TEMPLATE_BYTES ((size_t)32 << 20)

void event_parser_init(EventParser *parser, bool unquotes_ids) {
    *parser =
        (EventParser){.unquotes_ids = unquotes_ids, .splitter = json_best_splitter(), .split.arena = &parser->arena};
}

void event_parser_free(EventParser *parser) { arena_free(&parser->arena); }

bool event_parser_is_full(const EventParser *parser) { return parser->skeletons.bytes.count > MOST_TEMPLATE_BYTES; }

void event_parser_forget(EventParser *parser) {
    interner_clear(&parser->skeletons);
    interner_clear(&parser->strings);
    parser->templates.count = 0;
}

void batch_clear(EventBatch *batch) {
    batch->rows.count = batch->values.count = 0;
    batch->counts = (EventCounts){0};
}

// Converts 1 to 8 digits at once. Reads 8 bytes, which the text's padding allows.
static inline bool read_digits(const char *at, size_t count, uint64_t *value) {
    uint64_t digits = (load_u64(at) ^ UINT64_C(0x3030303030303030)) << (64 - 8 * count);
    TRY(!(((digits + UINT64_C(0x7676767676767676)) | digits) & UINT64_C(0x8080808080808080)));
    digits = (digits * 10 + (digits >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
    digits = (digits * 100 + (digits >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
    *value = (digits * 10000 + (digits >> 32)) & UINT32_MAX;
    return true;
}

static inline bool read_whole(const char *at, size_t count, uint64_t *value) {
    if (count <= 8) return count && read_digits(at, count, value);
    uint64_t high;
    TRY(count <= 16 && read_digits(at, count - 8, &high) && read_digits(at + count - 8, 8, value));
    *value += high * 100000000;
    return true;
}

static Str field_text(const EventParser *parser, Field field) {
    return field.hole == NO_ROW ? interned(&parser->strings, field.literal) : parser->split.numbers.items[field.hole];
}

static inline int64_t field_nanoseconds(const EventParser *parser, Field field) {
    if (field.hole == NO_ROW) return parse_scaled(field_text(parser, field), 3);
    Str number = parser->split.numbers.items[field.hole];
    uint64_t whole, fraction = 0;
    bool decimals = number.length > 4 && number.data[number.length - 4] == '.';
    if (read_whole(number.data, number.length - (decimals ? 4 : 0), &whole) && whole < INT64_MAX / 1000 &&
        (!decimals || read_digits(number.data + number.length - 3, 3, &fraction)))
        return (int64_t)(whole * 1000 + fraction);
    return parse_scaled(number, 3);
}

static inline int64_t field_correlation(const EventParser *parser, const EventTemplate *template) {
    Str text = field_text(parser, template->correlation);
    uint64_t id;
    if (template->correlation.hole != NO_ROW && read_whole(text.data, text.length, &id))
        return id ? (int64_t)id : UNKNOWN;
    if (text.length == 0 || str_is(text, "0")) return UNKNOWN;
    int64_t number = parse_integer(text);
    return number != UNKNOWN ? number : (int64_t)hash_bytes(text.data, text.length);
}

// Equal for equal numbers of one template.
static inline uint64_t field_fingerprint(const EventParser *parser, Field field) {
    if (field.hole == NO_ROW) return 0;
    Str number = parser->split.numbers.items[field.hole];
    return number.length <= 8 ? load_u64(number.data) << (64 - 8 * number.length)
                              : hash_bytes(number.data, number.length);
}

static inline bool find_track(EventParser *parser, EventTemplate *template) {
    uint64_t process = field_fingerprint(parser, template->process),
             thread = field_fingerprint(parser, template->thread);
    if (template->last_track != NO_ROW && process == template->last_process && thread == template->last_thread)
        return true;
    Buffer *key = &parser->scratch;
    key->count = 0;
    template->last_process = process;
    template->last_thread = thread;
    return buffer_add(&parser->arena, key, field_text(parser, template->process)) &&
           buffer_add(&parser->arena, key, (Str){"", 1}) &&
           buffer_add(&parser->arena, key, field_text(parser, template->thread)) &&
           intern(&parser->arena, &parser->tracks, buffer_str(key), &template->last_track);
}

static inline bool keep_values(EventParser *parser, const EventTemplate *template, Buffer *values) {
    TRY(vec_reserve(&parser->arena, values, values->count + parser->split.length + 32));
    char *out = values->items + values->count;
    for (uint32_t i = 0; i < template->arg_holes; i++) {
        Str number = parser->split.numbers.items[template->first_arg_hole + i];
        if (number.length <= 16)
            memcpy(out, number.data, 16);
        else
            memcpy(out, number.data, number.length);
        out += number.length;
        *out++ = '\0';
    }
    values->count = (size_t)(out - values->items);
    return true;
}

static inline bool add_event(EventParser *parser, uint32_t index, EventBatch *batch) {
    EventTemplate *template = &parser->templates.items[index];
    batch->counts.events++;
    if (!template->has_row) {
        // Flows only repeat what correlation ids say.
        char phase = template->phase;
        batch->counts.unknown_phase += phase != 's' && phase != 'f' && phase != 't' && phase != ' ';
        return true;
    }
    EventRow row = {
        .template = index, .values = batch->values.count, .correlation = field_correlation(parser, template)};
    if (template->phase != 'M') row.time = field_nanoseconds(parser, template->time);
    if (template->phase == 'X') row.duration = field_nanoseconds(parser, template->duration);
    if (row.time < -LONGEST_TIME || row.time > LATEST_TIME || row.duration < 0 || row.duration > LONGEST_TIME) {
        batch->counts.untimed++;
        return true;
    }
    TRY(find_track(parser, template) && keep_values(parser, template, &batch->values));
    row.track = template->last_track;
    return vec_push(&parser->arena, &batch->rows, row);
}

// Events mostly come in the same order as in the step before, and a right guess saves hashing the skeleton.
static inline bool find_skeleton(EventParser *parser, uint32_t *index) {
    Str skeleton = buffer_str(&parser->split.skeleton);
    EventTemplate *last =
        parser->last_template < parser->templates.count ? &parser->templates.items[parser->last_template] : NULL;
    if (last && str_equal(interned(&parser->skeletons, last->next), skeleton))
        *index = last->next;
    else
        TRY(intern(&parser->arena, &parser->skeletons, skeleton, index));
    if (last) last->next = *index;
    parser->last_template = *index;
    return true;
}

static inline SplitResult take_event(EventParser *parser, Str text, EventBatch *batch) {
    SplitResult result = parser->splitter(&parser->split, text);
    if (result != SPLIT_DONE) return result;
    uint32_t index;
    if (!find_skeleton(parser, &index)) return SPLIT_NO_MEMORY;
    if (index == parser->templates.count) {
        EventTemplate template;
        if (!compile_template(parser, &template) || !vec_push(&parser->arena, &parser->templates, template))
            return SPLIT_NO_MEMORY;
    }
    if (!parser->templates.items[index].phase) return SPLIT_INVALID;
    return add_event(parser, index, batch) ? SPLIT_DONE : SPLIT_NO_MEMORY;
}

static SplitResult take_repaired(EventParser *parser, Str text, EventBatch *batch, size_t *length, bool *is_too_deep) {
    Buffer *event = &parser->repaired;
    switch (repair_event(&parser->arena, text, event, length)) {
    case REPAIR_UNFINISHED: return SPLIT_UNFINISHED;
    case REPAIR_TOO_DEEP: *is_too_deep = true; return SPLIT_INVALID;
    case REPAIR_HOPELESS: return SPLIT_INVALID;
    case REPAIR_NO_MEMORY: return SPLIT_NO_MEMORY;
    case REPAIR_DONE: break;
    }
    if (!vec_reserve(&parser->arena, event, event->count + JSON_SPLIT_PADDING)) return SPLIT_NO_MEMORY;
    memset(event->items + event->count, 0, JSON_SPLIT_PADDING);
    SplitResult result = take_event(parser, buffer_str(event), batch);
    batch->counts.repaired += result == SPLIT_DONE;
    return result == SPLIT_UNFINISHED ? SPLIT_INVALID : result;
}

// The length of what is left of the event: up to its closing brace or, if it lacks that, up to the next event.
static size_t pass_over(Overrun *overrun, Str text) {
    const char *next = find_event_start(text);
    size_t most = next ? (size_t)(next - text.data) : text.length;
    for (size_t i = 0; i < most; i++) {
        char c = text.data[i];
        if (c == '"' && !overrun->is_escaped) overrun->in_string = !overrun->in_string;
        overrun->is_escaped = overrun->in_string && c == '\\' && !overrun->is_escaped;
        if (overrun->in_string) continue;
        overrun->depth += c == '{' || c == '[';
        if ((c == '}' || c == ']') && --overrun->depth == 0) return i + 1;
    }
    if (next) *overrun = (Overrun){0};
    return most;
}

// Deals with text that is not a whole, valid event. `length` is how much was used: 0 when more text is needed.
static bool take_fault(EventParser *parser, Str text, SplitResult result, bool is_last, EventBatch *batch,
                       Overrun *overrun, size_t *length) {
    bool is_too_long = text.length > MIB(LONGEST_EVENT_MIB), is_too_deep = false, no_waiting = is_last || is_too_long;
    *length = 0;
    if (result == SPLIT_UNFINISHED && !no_waiting) return true;
    // With no other event in it, it is not open for want of a quote, so there is nothing to repair.
    bool is_one_event =
        result == SPLIT_UNFINISHED && is_too_long && !find_event_start((Str){text.data, MIB(LONGEST_EVENT_MIB)});
    if (result != SPLIT_NO_MEMORY && text.data[0] == '{' && !is_one_event)
        result = take_repaired(parser, text, batch, length, &is_too_deep);
    TRY(result != SPLIT_NO_MEMORY);
    if (result == SPLIT_DONE) return true;
    *length = 0;
    if (result == SPLIT_UNFINISHED && !no_waiting) return true;
    if (is_too_deep || (is_too_long && result == SPLIT_UNFINISHED)) {
        Overrun rest = {0};
        size_t passed = pass_over(&rest, text);
        if (rest.depth && !no_waiting) return true;
        *overrun = rest;
        *length = passed;
        ++*(is_too_deep ? &batch->counts.too_deep : &batch->counts.too_long);
        return true;
    }
    const char *next = find_event_start(text);
    if (next)
        *length = (size_t)(next - text.data);
    else if (is_too_long)
        *length = text.length;
    // When the last event is the bad one, the list's end is the next thing to find.
    else if (is_last && result == SPLIT_INVALID && (next = str_find(text, "}\n  ]")))
        *length = (size_t)(next + 1 - text.data);
    batch->counts.skipped += *length > 0;
    return true;
}

// Longer numbers stay text, as other readers of the arguments could not hold them exactly.
static void unquote_ids(char *text, size_t length) {
    enum { MOST_DIGITS = 15 };
    char *end = text + length;
    for (char *colon = text; (colon = memchr(colon, ':', (size_t)(end - colon))); colon++) {
        char *open = colon + 1 + (colon[1] == ' '), *first = open + 1 + (open[1] == '-'), *close = first;
        if (*open != '"' || !is_digit(*first) || colon - text < 5) continue;
        while (close < end && is_digit(*close)) close++;
        bool is_id = !memcmp(colon - 3, "id\"", 3) || !memcmp(colon - 5, "_num\"", 5);
        if (is_id && close < end && *close == '"' && close - first <= (*first == '0' ? 1 : MOST_DIGITS))
            *open = *close = ' ';
    }
}

bool parse_events(EventParser *parser, Str *text, bool is_last, EventBatch *batch, Overrun *overrun, EventsEnd *end) {
    if (parser->unquotes_ids) unquote_ids((char *)text->data, text->length);
    const char *at = text->data, *limit = text->data + text->length;
    if (overrun->depth) at += pass_over(overrun, *text);
    for (size_t length = 1; length && !overrun->depth;) {
        while (at < limit && (is_space(*at) || *at == ',')) at++;
        *end = at == limit ? EVENTS_BETWEEN : *at == ']' ? EVENTS_CLOSED : EVENTS_INSIDE;
        if (*end == EVENTS_CLOSED) at++;
        if (*end != EVENTS_INSIDE) break;
        SplitResult result = *at == '{' ? take_event(parser, str_between(at, limit), batch) : SPLIT_INVALID;
        length = parser->split.length;
        if (result != SPLIT_DONE)
            TRY(take_fault(parser, str_between(at, limit), result, is_last, batch, overrun, &length));
        at += length;
    }
    *text = str_between(at, limit);
    return true;
}
