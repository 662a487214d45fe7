#include "redact/source.h"

#include "base/numbers.h"
#include "redact/secrets.h"
#include "redact/words.h"

enum { DEEPEST_FIELD = 32 };

static bool is_within_line(char c) { return c != '\n' && c != '\r'; }

static Str opening_quote(Str text) {
    bool is_triple = text.length >= 3 && text.data[1] == text.data[0] && text.data[2] == text.data[0];
    return (Str){text.data, is_triple ? 3 : 1};
}

static bool starts_with(Str text, Str prefix) {
    return text.length >= prefix.length && str_equal((Str){text.data, prefix.length}, prefix);
}

static bool is_format_prefix(Str name) {
    return str_is_any(name, "f F t T rf rF Rf RF fr fR Fr FR rt rT Rt RT tr tR Tr TR");
}

static bool skip_string(Str *rest, bool has_fields, int depth);

// From just after a field's opening brace. Since Python 3.12 it may hold strings with the same quotes, and comments.
static void skip_field(Str *rest, int depth) {
    if (depth > DEEPEST_FIELD) *rest = str_skip(*rest, rest->length);
    bool is_in_format = false;
    for (size_t brackets = 0; rest->length;) {
        char c = rest->data[0];
        Str name = {rest->data, run_length(*rest, is_identifier_character)};
        *rest = str_skip(*rest, name.length);
        if (!is_in_format && rest->length && is_quote(rest->data[0])) {
            skip_string(rest, is_format_prefix(name), depth + 1);
            continue;
        }
        if (name.length) continue;
        *rest = str_skip(*rest, 1);
        if (c == '}' && brackets == 0) return;
        if (is_in_format) {
            if (c == '{') skip_field(rest, depth + 1);
            continue;
        }
        if (c == '#') *rest = str_skip(*rest, run_length(*rest, is_within_line));
        if (c == '(' || c == '[' || c == '{') brackets++;
        if (brackets && (c == ')' || c == ']' || c == '}')) brackets--;
        is_in_format = c == ':' && brackets == 0;
    }
}

// From its opening quote. False if it does not end.
static bool skip_string(Str *rest, bool has_fields, int depth) {
    Str quote = opening_quote(*rest);
    *rest = str_skip(*rest, quote.length);
    while (rest->length && !starts_with(*rest, quote)) {
        char c = rest->data[0];
        TRY(c != '\n' || quote.length == 3);
        bool is_escape = c == '\\' && !str_starts(*rest, "\\{"), is_brace = has_fields && str_starts(*rest, "{{");
        *rest = str_skip(*rest, str_starts(*rest, "\\\r\n") ? 3 : is_escape || is_brace ? 2 : 1);
        if (has_fields && c == '{' && !is_brace) skip_field(rest, depth + 1);
    }
    TRY(rest->length);
    *rest = str_skip(*rest, quote.length);
    return true;
}

size_t string_literal_length(Str text) {
    Str rest = text;
    skip_string(&rest, false, 0);
    return text.length - rest.length;
}

static bool add_hidden_lines(Arena *arena, Buffer *out, Str text) {
    while (text.length) {
        const char *end = text.data + text.length;
        Str line = str_take(&text, '\n');
        TRY(buffer_format(arena, out, "%s%s", str_trim(line).length ? REDACTED : "",
                          line.data + line.length < end ? "\n" : ""));
    }
    return true;
}

// IPython's "!command" and "%magic", alone or assigned, whose arguments need no quotes.
static bool starts_magic(Str rest, char before) {
    if (str_starts(rest, "!")) return !str_starts(rest, "!=");
    return rest.length > 1 && rest.data[0] == '%' && (is_letter(rest.data[1]) || rest.data[1] == '%') &&
           (before == '\n' || before == '=');
}

static size_t continued_line_length(Str text) {
    Str rest = text;
    for (bool goes_on = true; goes_on && rest.length;) goes_on = str_ends(str_trim(str_take(&rest, '\n')), "\\");
    return text.length - rest.length;
}

// `is_whole` is cleared by a string that does not end.
static bool blank_literals(Arena *arena, Buffer *out, Str rest, bool *is_whole) {
    Str name = {0};
    for (char before = '\n'; rest.length;) {
        Str start = rest;
        char c = rest.data[0];
        if (is_quote(c)) {
            Str quote = opening_quote(rest);
            bool has_end = skip_string(&rest, is_format_prefix(name), 0);
            Str closing = {quote.data, has_end ? quote.length : 0};
            *is_whole &= has_end;
            TRY(buffer_add(arena, out, quote) &&
                add_hidden_lines(
                    arena, out,
                    (Str){start.data + quote.length, start.length - rest.length - quote.length - closing.length}) &&
                buffer_add(arena, out, closing));
        } else if (c == '#') {
            rest = str_skip(rest, run_length(rest, is_within_line));
            TRY(buffer_add(arena, out, STR("# " REDACTED)));
        } else if (starts_magic(rest, before)) {
            rest = str_skip(rest, continued_line_length(rest));
            TRY(buffer_add(arena, out, (Str){start.data, 1}) &&
                add_hidden_lines(arena, out, (Str){start.data + 1, start.length - rest.length - 1}));
        } else {
            size_t length = run_length(rest, is_identifier_character);
            rest = str_skip(rest, length ? length : 1);
            TRY(buffer_add(arena, out, (Str){start.data, start.length - rest.length}));
        }
        name = (Str){start.data, start.length - rest.length};
        if (!is_blank(c)) before = name.data[name.length - 1];
    }
    return true;
}

bool add_source(Arena *arena, Buffer *out, Str source, TextPolicy policy) {
    Buffer blanked = {0};
    if (policy != TEXT_KEPT) {
        TRY(blank_literals(arena, &blanked, source, &(bool){true}));
        source = buffer_str(&blanked);
    }
    while (source.length)
        TRY(add_redacted_code(arena, out, str_take(&source, '\n')) && buffer_add(arena, out, STR("\n")));
    return true;
}

// Whether a string may begin or end in it, and not do both.
static bool may_cross_a_string(Arena *arena, Str line, size_t longest_line) {
    bool is_whole = true;
    return line.length >= longest_line || str_has_any(line, "\"\"\" '''") ||
           !blank_literals(arena, &(Buffer){0}, line, &is_whole) || !is_whole;
}

bool add_stored_lines(Arena *arena, Buffer *out, Str lines, size_t code_line, size_t longest_line) {
    const char *start = lines.data, *end = lines.data + lines.length, *first = start, *last = end;
    size_t number = 0;
    for (Str rest = lines; rest.length && last == end; number++) {
        Str line = str_take(&rest, '\n');
        if (!may_cross_a_string(arena, line, longest_line)) continue;
        if (number <= code_line) first = end - rest.length;
        if (number >= code_line) last = number == code_line ? first : line.data;
    }
    return add_hidden_lines(arena, out, str_between(start, first)) &&
           add_source(arena, out, str_between(first, last), TEXT_FILTERED) &&
           add_hidden_lines(arena, out, str_between(last, end));
}
