#include "read/chrome/template.h"

#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "read/chrome/repair.h"

typedef struct {
    Arena *arena;
    Buffer *out;
    bool invalid;
} Minifier;

static bool reject(Minifier *minifier) {
    minifier->invalid = true;
    return false;
}

static bool minify_scalar(Minifier *minifier, Str value) {
    bool valid = value.data[0] == '"' ? is_sound_string(json_unquoted(value))
                                      : (value.length == 1 && value.data[0] == JSON_HOLE) ||
                                            str_is_any(value, "null true false") || json_is_number(value);
    return valid ? buffer_add(minifier->arena, minifier->out, value) : reject(minifier);
}

// Checks the grammar while it drops the spaces, so that arguments are stored the same however they were laid out.
static bool minify(Minifier *minifier, Str value, int depth) {
    bool is_object = value.data[0] == '{';
    if (!is_object && value.data[0] != '[') return minify_scalar(minifier, value);
    if (depth > DEEPEST_JSON || value.data[value.length - 1] != (is_object ? '}' : ']')) return reject(minifier);
    TRY(buffer_add(minifier->arena, minifier->out, (Str){value.data, 1}));
    JsonCursor cursor = json_enter(value);
    Str key, item;
    for (bool first = true; is_object ? json_next_member(&cursor, &key, &item) : json_next_item(&cursor, &item);
         first = false) {
        if (!first) TRY(buffer_add(minifier->arena, minifier->out, STR(",")));
        if (is_object)
            TRY(minify_scalar(minifier, (Str){key.data - 1, key.length + 2}) &&
                buffer_add(minifier->arena, minifier->out, STR(":")));
        TRY(minify(minifier, item, depth + 1));
    }
    if (cursor.broken || cursor.at != value.data + value.length) return reject(minifier);
    return buffer_add(minifier->arena, minifier->out, str_skip(value, value.length - 1));
}

static uint32_t count_holes(Str text) {
    uint32_t holes = 0;
    for (size_t i = 0; i < text.length; i++) holes += text.data[i] == JSON_HOLE;
    return holes;
}

static bool keep_text(EventParser *parser, Str value, StringId *id) {
    parser->decoded.count = 0;
    if (!count_holes(value) && !str_is(value, "null")) TRY(json_decode(&parser->arena, &parser->decoded, value));
    return intern(&parser->arena, &parser->strings, buffer_str(&parser->decoded), id);
}

// `value` is a slice of `event`.
static bool keep_field(EventParser *parser, Str event, Str value, Field *field) {
    *field = (Field){.hole = NO_ROW};
    if (value.length != 1 || value.data[0] != JSON_HOLE) return keep_text(parser, value, &field->literal);
    field->hole = count_holes(str_between(event.data, value.data));
    return true;
}

static Str link_of(Str event, Str args, char phase) {
    if (strchr("beSF", phase)) {
        Str id = json_member(event, "id"), id2 = json_member(event, "id2");
        if (!id.length) id = json_member(id2, "local");
        return id.length ? id : json_member(id2, "global");
    }
    Str correlation = json_member(args, "correlation");
    // TensorFlow's name for it; an XLA operator on the CPU has its program's run instead.
    if (!correlation.length) correlation = json_member(args, "correlation_id");
    if (!correlation.length && json_member(args, "hlo_op").length) correlation = json_member(args, "run_id");
    // Device work that lacks a correlation has no launch; its External id is from another series.
    return correlation.length || json_member(args, "device").length ? correlation : json_member(args, "External id");
}

bool compile_template(EventParser *parser, EventTemplate *template) {
    *template = (EventTemplate){.label = NO_ROW, .last_track = NO_ROW};
    parser->scratch.count = 0;
    Minifier minifier = {.arena = &parser->arena, .out = &parser->scratch};
    if (!minify(&minifier, buffer_str(&parser->split.skeleton), 0)) return minifier.invalid;

    Str event = buffer_str(&parser->scratch), phase = json_unquoted(json_member(event, "ph")),
        args = json_member(event, "args");
    template->phase = (char)(phase.length == 1 ? phase.data[0] : event.length == 2 ? ' ' : '?');
    template->has_row = strchr("XBEiICMbeSF", template->phase) != NULL;
    if (!str_starts(args, "{") || args.length == 2) args = (Str){event.data, 0};
    template->first_arg_hole = count_holes(str_between(event.data, args.data));
    template->arg_holes = count_holes(args);
    return keep_field(parser, event, json_member(event, "ts"), &template->time) &&
           keep_field(parser, event, json_member(event, "dur"), &template->duration) &&
           keep_field(parser, event, json_member(event, "pid"), &template->process) &&
           keep_field(parser, event, json_member(event, "tid"), &template->thread) &&
           keep_field(parser, event, link_of(event, args, template->phase), &template->correlation) &&
           keep_text(parser, json_member(event, "name"), &template->name) &&
           keep_text(parser, json_member(event, "cat"), &template->category) &&
           keep_text(parser, json_member(event, "scope"), &template->scope) &&
           intern(&parser->arena, &parser->strings, args, &template->args);
}
