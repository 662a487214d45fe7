#include "model/args.h"

// Some tools that rewrite traces put quotes around every number and every list of them.
static Str without_needless_quotes(Str value) {
    Str inside = json_unquoted(value);
    for (size_t i = 0; i < inside.length; i++)
        if (!strchr("0123456789+-.eE[], ", inside.data[i])) return value;
    bool is_list = str_starts(inside, "[") && json_value_length(inside) == inside.length;
    return is_list || json_is_number(inside) ? inside : value;
}

ArgCursor enter_args(const Capture *capture, const Label *label) {
    Str object = capture_text(capture, label->args);
    return (ArgCursor){json_enter(object), object.data};
}

bool next_arg(ArgCursor *cursor, Str *key, ArgPlace *place) {
    Str value;
    TRY(json_next_member(&cursor->members, key, &value));
    for (; cursor->counted < value.data; cursor->counted++) cursor->holes += *cursor->counted == JSON_HOLE;
    *place = (ArgPlace){without_needless_quotes(value), cursor->holes};
    place->was_quoted = place->text.length != value.length;
    return true;
}

ArgPlace arg_with_key(const Capture *capture, const Label *label, const char *wanted) {
    Str key;
    ArgPlace place;
    for (ArgCursor cursor = enter_args(capture, label); next_arg(&cursor, &key, &place);)
        if (str_is_nocase(key, wanted)) return place;
    return (ArgPlace){0};
}

ArgPlace arg_place(const Capture *capture, const Label *label, Arg arg) {
    const Traits *traits = label_traits(capture, label);
    size_t end = min_size((size_t)traits->first_arg + traits->arg_count, capture->known_args.count);
    for (size_t i = traits->first_arg; i < end; i++) {
        const KnownArg *known = &capture->known_args.items[i];
        if (known->arg != arg) continue;
        Str object = capture_text(capture, label->args);
        if (known->start > object.length || known->length > object.length - known->start) break;
        return (ArgPlace){{object.data + known->start, known->length}, known->hole, known->was_quoted != 0};
    }
    return (ArgPlace){0};
}

static Str take_value(const Capture *capture, uint64_t *offset) {
    if (*offset >= capture->values.count) return STR("null");
    Str value = str(capture->values.items + *offset); // the table ends in a NUL
    *offset += value.length + 1;
    return value;
}

// Values are a few digits long, so their ends are counted eight bytes at a time.
static uint64_t skip_values(const Capture *capture, uint64_t offset, uint32_t count) {
    const uint64_t low_bits = UINT64_C(0x7F7F7F7F7F7F7F7F), each_byte = UINT64_C(0x0101010101010101);
    for (uint64_t bytes; offset < capture->values.count && capture->values.count - offset >= sizeof bytes;
         offset += sizeof bytes) {
        memcpy(&bytes, capture->values.items + offset, sizeof bytes);
        uint64_t zeros = ~(((bytes & low_bits) + low_bits) | bytes | low_bits) >> 7;
        uint32_t ends = (uint32_t)(zeros * each_byte >> 56);
        if (ends >= count) break;
        count -= ends;
    }
    for (; count && offset < capture->values.count; offset++) count -= !capture->values.items[offset];
    return offset;
}

Str arg_value(const Capture *capture, uint32_t row, ArgPlace place) {
    if (place.text.length != 1 || place.text.data[0] != JSON_HOLE) return place.text;
    uint64_t offset = skip_values(capture, capture->spans.values.items[row], place.hole);
    return take_value(capture, &offset);
}

Str span_arg(const Capture *capture, uint32_t row, Arg arg) {
    return arg_value(capture, row, arg_place(capture, span_label(capture, row), arg));
}

int64_t span_arg_integer(const Capture *capture, uint32_t row, Arg arg) {
    return parse_integer(json_unquoted(span_arg(capture, row, arg)));
}

bool args_write(Arena *arena, Buffer *out, const Capture *capture, const Label *label, uint64_t values) {
    Str rest = capture_text(capture, label->args);
    if (rest.length == 0) return buffer_add(arena, out, STR("{}"));
    for (;;) {
        size_t length = rest.length;
        Str piece = str_take(&rest, JSON_HOLE);
        TRY(buffer_add(arena, out, piece));
        if (piece.length == length) return true;
        Str value = take_value(capture, &values);
        // What was cut out as a number is only known to be made of a number's characters, as "1.2.3" is.
        bool malformed = !value.length || ((is_digit(value.data[0]) || value.data[0] == '-') && !json_is_number(value));
        TRY(buffer_add(arena, out, malformed ? STR("null") : value));
    }
}
