#include "base/json/tokens.h"

#include "base/input_limits.h"

#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

static size_t string_length(Str text) {
    for (size_t at = 1; at < text.length; at++) {
        if (text.data[at] == '\\')
            at++;
        else if (text.data[at] == '"')
            return at + 1;
    }
    return 0;
}

static size_t container_length(Str text) {
    size_t depth = 0;
    for (size_t at = 0; at < text.length; at++) {
        char c = text.data[at];
        if (c == '"') {
            size_t length = string_length(str_skip(text, at));
            if (length == 0) return 0;
            at += length - 1;
        } else if (c == '{' || c == '[') {
            if (++depth > DEEPEST_JSON) return 0;
        } else if ((c == '}' || c == ']') && --depth == 0) {
            return at + 1;
        }
    }
    return 0;
}

size_t json_value_length(Str text) {
    if (text.length == 0) return 0;
    if (text.data[0] == '"') return string_length(text);
    if (text.data[0] == '{' || text.data[0] == '[') return container_length(text);
    size_t length = 0;
    while (length < text.length && !is_space(text.data[length]) && !strchr(",:]}[{\"", text.data[length])) length++;
    return length;
}

JsonCursor json_enter(Str container) {
    if (container.length == 0) return (JsonCursor){0};
    const char *end = container.data + container.length;
    bool opens = container.data[0] == '{' || container.data[0] == '[';
    return (JsonCursor){.at = opens ? container.data + 1 : end, .end = end};
}

static bool take_character(JsonCursor *cursor, char wanted) {
    while (cursor->at < cursor->end && is_space(*cursor->at)) cursor->at++;
    if (cursor->at == cursor->end || *cursor->at != wanted) return false;
    cursor->at++;
    return true;
}

static bool give_up(JsonCursor *cursor) {
    cursor->broken = true;
    cursor->at = cursor->end;
    return false;
}

static bool take_value(JsonCursor *cursor, Str *value) {
    while (cursor->at < cursor->end && is_space(*cursor->at)) cursor->at++;
    *value = (Str){cursor->at, json_value_length(str_between(cursor->at, cursor->end))};
    cursor->at += value->length;
    return value->length > 0 || give_up(cursor);
}

static bool begin_next(JsonCursor *cursor, char closer) {
    if (cursor->at == cursor->end) return false;
    if (take_character(cursor, closer)) {
        cursor->end = cursor->at;
        return false;
    }
    if (cursor->started && !take_character(cursor, ',')) return give_up(cursor);
    cursor->started = true;
    return true;
}

bool json_next_member(JsonCursor *cursor, Str *key, Str *value) {
    TRY(begin_next(cursor, '}') && take_value(cursor, key));
    if (key->data[0] != '"' || !take_character(cursor, ':')) return give_up(cursor);
    *key = json_unquoted(*key);
    return take_value(cursor, value);
}

bool json_next_item(JsonCursor *cursor, Str *value) { return begin_next(cursor, ']') && take_value(cursor, value); }

Str json_member(Str object, const char *wanted) {
    Str key, value;
    for (JsonCursor cursor = json_enter(object); json_next_member(&cursor, &key, &value);)
        if (str_is(key, wanted)) return value;
    return (Str){0};
}

Str json_item(Str array, size_t index) {
    Str value;
    for (JsonCursor cursor = json_enter(array); json_next_item(&cursor, &value);)
        if (index-- == 0) return value;
    return (Str){0};
}

static bool take_digits(Str *text) {
    size_t count = 0;
    while (count < text->length && is_digit(text->data[count])) count++;
    *text = str_skip(*text, count);
    return count > 0;
}

static bool take_one_of(Str *text, const char *characters) {
    TRY(text->length && text->data[0] && strchr(characters, text->data[0]));
    *text = str_skip(*text, 1);
    return true;
}

bool json_is_number(Str value) {
    take_one_of(&value, "-");
    TRY(take_one_of(&value, "0") || take_digits(&value));
    if (take_one_of(&value, ".")) TRY(take_digits(&value));
    if (take_one_of(&value, "eE")) {
        take_one_of(&value, "+-");
        TRY(take_digits(&value));
    }
    return value.length == 0;
}

Str json_unquoted(Str value) {
    return value.length >= 2 && value.data[0] == '"' ? (Str){value.data + 1, value.length - 2} : value;
}

static bool read_code_unit(Str text, uint32_t *unit) {
    TRY(text.length >= 6 && str_starts(text, "\\u"));
    *unit = 0;
    for (size_t i = 2; i < 6; i++) {
        char lower = (char)(text.data[i] | 0x20);
        TRY(is_digit(text.data[i]) || (lower >= 'a' && lower <= 'f'));
        *unit = *unit << 4 | (uint32_t)(is_digit(text.data[i]) ? lower - '0' : lower - 'a' + 10);
    }
    return true;
}

// Returns how much of `text`, which starts with a backslash, gave `code`.
static size_t read_escape(Str text, uint32_t *code) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (read_code_unit(text, code)) {
        uint32_t low;
        if ((*code & 0xFC00) == 0xD800 && read_code_unit(str_skip(text, 6), &low) && (low & 0xFC00) == 0xDC00) {
            *code = 0x10000 + ((*code & 0x3FF) << 10) + (low & 0x3FF);
            return 12;
        }
        if (*code == 0 || (*code & 0xF800) == 0xD800) *code = 0xFFFD;
        return 6;
    }
    const char *letter = text.length > 1 ? memchr(letters, text.data[1], sizeof letters - 1) : NULL;
    *code = letter ? (uint32_t)meanings[letter - letters] : '\\';
    return letter ? 2 : 1;
}

static size_t plain_prefix(Str text) {
    size_t length = 0;
    while (length < text.length && text.data[length] >= ' ' && text.data[length] <= '~' && text.data[length] != '\\' &&
           text.data[length] != '"')
        length++;
    return length;
}

bool json_decode(Arena *arena, Buffer *out, Str value) {
    Str rest = json_unquoted(value);
    bool quoted = rest.length != value.length;
    TRY(buffer_add(arena, out, STR("")));
    while (rest.length) {
        char encoded[4];
        size_t taken = plain_prefix(rest);
        if (taken == 0 && rest.data[0]) taken = utf8_length(rest);
        Str piece = {rest.data, taken};
        if (quoted && rest.data[0] == '\\') {
            uint32_t code;
            taken = read_escape(rest, &code);
            piece = (Str){encoded, utf8_encode(code, encoded)};
        } else if (taken == 0) {
            taken = 1;
            piece = STR(REPLACEMENT_CHARACTER);
        }
        TRY(buffer_add(arena, out, piece));
        rest = str_skip(rest, taken);
    }
    return true;
}

bool json_encode(Arena *arena, Buffer *out, Str text) {
    TRY(buffer_add(arena, out, STR("\"")));
    while (text.length) {
        unsigned char first = (unsigned char)text.data[0];
        size_t taken = first >= 0x80 ? utf8_length(text) : plain_prefix(text);
        if (is_c1_control(text))
            TRY(buffer_format(arena, out, "\\u%04x", (unsigned char)text.data[1]));
        else if (taken)
            TRY(buffer_add(arena, out, (Str){text.data, taken}));
        else if (first >= 0x80)
            TRY(buffer_add(arena, out, STR(REPLACEMENT_CHARACTER)));
        else if (first == '"' || first == '\\')
            TRY(buffer_format(arena, out, "\\%c", first));
        else
            TRY(buffer_format(arena, out, "\\u%04x", first));
        text = str_skip(text, taken ? taken : 1);
    }
    return buffer_add(arena, out, STR("\""));
}
