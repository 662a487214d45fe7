#include "read/chrome/repair.h"

#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "base/numbers.h"

#include <ctype.h>

typedef struct {
    Arena *arena;
    Buffer *out;
    const char *at, *end;
    bool one_per_block; // Kineto's own layout: each event starts with a line that holds only its brace
    RepairResult result;
} Repair;

// In "C:\temp\new.py", the backslashes only look like escapes.
static bool is_drive_root(Str inside, size_t backslash) {
    const char *at = inside.data + backslash;
    return backslash >= 2 && at[-1] == ':' && at[-2] >= 'A' && at[-2] <= 'Z' && (backslash == 2 || at[-3] == ';') &&
           at[1] != '\\' && at[1] != '/';
}

static bool has_sound_escapes(Str inside) {
    for (size_t at = 0; at < inside.length; at++) {
        if (inside.data[at] != '\\') continue;
        TRY(at + 1 < inside.length && !is_drive_root(inside, at));
        char letter = inside.data[++at];
        TRY(letter && strchr("\"\\/bfnrtu", letter));
        for (size_t digit = 1; letter == 'u' && digit <= 4; digit++)
            TRY(at + digit < inside.length && isxdigit((unsigned char)inside.data[at + digit]));
    }
    return true;
}

bool is_sound_string(Str inside) {
    for (size_t at = 0, length; at < inside.length; at += length) {
        length = (unsigned char)inside.data[at] < 0x80 ? 1 : utf8_length(str_skip(inside, at));
        TRY(length && (unsigned char)inside.data[at] >= ' ');
    }
    return has_sound_escapes(inside);
}

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && is_space(*at)) at++;
    return at;
}

static bool stop(Repair *repair, RepairResult result) {
    repair->result = result;
    return false;
}

static bool emit(Repair *repair, Str text) { return buffer_add(repair->arena, repair->out, text); }

static bool peek(Repair *repair, char *next) {
    repair->at = skip_spaces(repair->at, repair->end);
    if (repair->at == repair->end) return stop(repair, REPAIR_UNFINISHED);
    *next = *repair->at;
    return true;
}

static bool starts_event_block(const char *newline, const char *end) {
    const char *at = newline + 1;
    while (at < end && *at == ' ') at++;
    return end - at >= 2 && at[0] == '{' && (at[1] == '\n' || at[1] == '\r');
}

// A quote ends its string when what follows could follow a value. Text that runs out counts as a yes, since the
// repair then comes out unfinished.
static bool closes_string(const char *quote, const char *end, bool in_array) {
    const char *at = skip_spaces(quote + 1, end);
    if (at == end) return true;
    if (*at == (in_array ? ']' : '}')) {
        at = skip_spaces(at + 1, end);
        return at == end || *at == ',' || *at == '}' || *at == ']';
    }
    TRY(*at == ',');
    at = skip_spaces(at + 1, end);
    if (in_array || at == end || *at == ',' || *at == '}') return true;
    const char *key_end = memchr(at + 1, '"', (size_t)(end - at - 1));
    at = key_end ? skip_spaces(key_end + 1, end) : end;
    return at == end || *at == ':';
}

static bool find_string_end(Repair *repair, bool is_name, bool in_array, const char **quote) {
    const char *start = repair->at + 1;
    if (is_name && repair->one_per_block) {
        const char *line_end = memchr(start, '\n', (size_t)(repair->end - start));
        if (!line_end) return stop(repair, REPAIR_UNFINISHED);
        *quote = str_find_last(str_between(start, line_end), "\", \"pid\":");
        if (*quote) return true;
    }
    for (*quote = start; *quote < repair->end; ++*quote) {
        if (**quote == '"' && closes_string(*quote, repair->end, in_array)) return true;
        if (**quote == '\n' && repair->one_per_block && starts_event_block(*quote, repair->end))
            return stop(repair, REPAIR_HOPELESS);
    }
    return stop(repair, REPAIR_UNFINISHED);
}

static bool emit_string(Repair *repair, Str quoted) {
    if (!has_sound_escapes(json_unquoted(quoted)))
        return json_encode(repair->arena, repair->out, json_unquoted(quoted));
    Buffer decoded = {0};
    bool done =
        json_decode(repair->arena, &decoded, quoted) && json_encode(repair->arena, repair->out, buffer_str(&decoded));
    arena_release(repair->arena, decoded.items);
    return done;
}

static bool repair_string(Repair *repair, bool is_name, bool in_array) {
    const char *quote;
    TRY(find_string_end(repair, is_name, in_array, &quote) && emit_string(repair, str_between(repair->at, quote + 1)));
    repair->at = quote + 1;
    return true;
}

// inf, nan, N/A and nothing at all become null.
static bool repair_word(Repair *repair) {
    Str word = {repair->at, json_value_length(str_between(repair->at, repair->end))};
    repair->at += word.length;
    if (repair->at == repair->end) return stop(repair, REPAIR_UNFINISHED);
    return emit(repair, json_is_number(word) || str_is_any(word, "true false") ? word : STR("null"));
}

static bool repair_key(Repair *repair, Str *key) {
    const char *start = repair->at + (*repair->at == '"'), *quote = start;
    for (; quote < repair->end && *quote != '"'; quote++)
        if ((unsigned char)*quote < ' ' || *quote == '{') return stop(repair, REPAIR_HOPELESS);
    if (quote == repair->end) return stop(repair, REPAIR_UNFINISHED);
    *key = str_between(start, quote);
    repair->at = quote + 1;
    char next;
    TRY(peek(repair, &next));
    if (next != ':') return stop(repair, REPAIR_HOPELESS);
    repair->at++;
    return json_encode(repair->arena, repair->out, *key) && emit(repair, STR(":"));
}

static bool repair_container(Repair *repair, int depth) {
    if (depth >= DEEPEST_JSON) return stop(repair, REPAIR_TOO_DEEP);
    bool is_array = *repair->at == '[';
    TRY(emit(repair, (Str){repair->at++, 1}));
    for (bool first = true, separated = true;;) {
        char next;
        TRY(peek(repair, &next));
        if (next == (is_array ? ']' : '}')) return emit(repair, (Str){repair->at++, 1});
        if (next == ',') {
            repair->at++;
            separated = true;
            continue;
        }
        if (!separated) return stop(repair, REPAIR_HOPELESS);
        if (!first) TRY(emit(repair, STR(",")));
        first = separated = false;
        Str key = {0};
        if (!is_array) TRY(repair_key(repair, &key) && peek(repair, &next));
        if (next == '{' || next == '[')
            TRY(repair_container(repair, depth + 1));
        else if (next == '"')
            TRY(repair_string(repair, depth == 0 && str_is(key, "name"), is_array));
        else
            TRY(repair_word(repair));
    }
}

RepairResult repair_event(Arena *arena, Str text, Buffer *out, size_t *length) {
    out->count = 0;
    Repair repair = {.arena = arena,
                     .out = out,
                     .at = text.data,
                     .end = text.data + text.length,
                     .one_per_block = text.length > 1 && (text.data[1] == '\n' || text.data[1] == '\r'),
                     .result = REPAIR_NO_MEMORY};
    if (!repair_container(&repair, 0)) return repair.result;
    *length = (size_t)(repair.at - text.data);
    return REPAIR_DONE;
}

// An object that is whole must have an event's members. Of one that is not, only the start can be judged, and every
// writer of invalid JSON puts the phase there.
static bool opens_event(Str text) {
    JsonCursor cursor = json_enter((Str){text.data, min_size(text.length, 1 << 16)});
    bool has_phase = false, has_place = false;
    for (Str key, value; json_next_member(&cursor, &key, &value);) {
        has_phase |= str_is(key, "ph");
        has_place |= str_is_any(key, "pid ts");
    }
    return has_phase && (has_place || cursor.broken);
}

const char *find_event_start(Str text) {
    const char *end = text.data + text.length;
    for (const char *at = text.data + 1; at < end; at++) {
        at = memchr(at, '{', (size_t)(end - at));
        if (!at) break;
        const char *before = at - 1;
        while (before > text.data && (*before == ' ' || *before == '\t')) before--;
        if ((*before == ',' || *before == '\n') && opens_event(str_between(at, end))) return at;
    }
    return NULL;
}
