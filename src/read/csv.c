#include "read/csv.h"

#include "base/input_limits.h"
#include "base/numbers.h"

enum { CHUNK_SIZE = 1 << 16 };

// All of the text when no line ends in it.
static size_t line_length(Str text) {
    size_t length = 0;
    while (length < text.length && text.data[length] != '\n' && text.data[length] != '\r') length++;
    return length;
}

// What follows a line's end has to be seen too, as it may be the rest of a CRLF.
static bool fill_window(CsvReader *reader) {
    Buffer *window = &reader->window;
    while (reader->stream && line_length(reader->unread) + 1 >= reader->unread.length &&
           reader->unread.length <= MIB(LONGEST_CSV_LINE_MIB)) {
        size_t kept = reader->unread.length, wanted = kept > CHUNK_SIZE ? kept : CHUNK_SIZE;
        if (kept) memmove(window->items, reader->unread.data, kept);
        TRY(vec_reserve(reader->arena, window, kept + wanted));
        size_t count = stream_read(reader->stream, window->items + kept, wanted);
        reader->unread = (Str){window->items, kept + count};
        if (count < wanted) break;
    }
    return true;
}

// `line` starts after the opening quote. False when there is no closing one.
static bool take_quoted(Buffer *out, Str *line, Str *field) {
    size_t first = out->count;
    for (size_t i = 0; i < line->length; i++) {
        if (line->data[i] == '"' && (i + 1 == line->length || line->data[++i] != '"')) {
            *field = (Str){out->items + first, out->count - first};
            *line = str_skip(*line, i);
            return true;
        }
        out->items[out->count++] = line->data[i];
    }
    return false;
}

// The commonest outside quotes, or 0.
static char find_separator(Str line) {
    size_t commas = 0, semicolons = 0, tabs = 0;
    bool is_quoted = false;
    for (size_t i = 0; i < line.length; i++) {
        is_quoted ^= line.data[i] == '"';
        if (is_quoted) continue;
        commas += line.data[i] == ',';
        semicolons += line.data[i] == ';';
        tabs += line.data[i] == '\t';
    }
    if (commas >= semicolons && commas >= tabs) return commas ? ',' : 0;
    return semicolons >= tabs ? ';' : '\t';
}

static Str skip_blanks(Str line, char separator) {
    while (line.length && is_space(line.data[0]) && line.data[0] != separator) line = str_skip(line, 1);
    return line;
}

static bool split(CsvReader *reader, Str line) {
    if (!reader->separator) reader->separator = find_separator(str_trim(line));
    char separator = (char)(reader->separator ? reader->separator : ',');
    reader->fields.count = reader->unquoted.count = 0;
    TRY(vec_reserve(reader->arena, &reader->unquoted, line.length + 1));
    while ((line = skip_blanks(line, separator)).length) {
        Str field;
        if (line.data[0] == '"') {
            line = str_skip(line, 1);
            if (!take_quoted(&reader->unquoted, &line, &field)) break;
            str_take(&line, separator);
        } else {
            field = str_take(&line, separator);
        }
        TRY(vec_push(reader->arena, &reader->fields, str_trim(field)));
    }
    return true;
}

bool csv_next(CsvReader *reader) {
    reader->is_out_of_memory = !fill_window(reader);
    if (reader->is_out_of_memory || reader->unread.length == 0) return false;
    Str line = {reader->unread.data, line_length(reader->unread)}, ending = str_skip(reader->unread, line.length);
    reader->is_line_too_long = line.length > MIB(LONGEST_CSV_LINE_MIB);
    TRY(!reader->is_line_too_long);
    reader->is_unended = ending.length == 0;
    reader->unread = str_skip(ending, str_starts(ending, "\r\n") ? 2 : 1);
    reader->line++;
    reader->text = without_bom(line);
    reader->is_out_of_memory = !split(reader, reader->text);
    return !reader->is_out_of_memory;
}

bool csv_split_at_blanks(CsvReader *reader) {
    reader->fields.count = 0;
    for (Str rest = str_trim(reader->text); rest.length && !reader->is_out_of_memory;) {
        Str word = str_take_word(&rest);
        reader->is_out_of_memory = !vec_push(reader->arena, &reader->fields, word);
    }
    return !reader->is_out_of_memory;
}

const char *csv_damage(const CsvReader *reader) {
    if (reader->is_line_too_long) return "it has a line longer than " THE_LIMIT(LONGEST_CSV_LINE_MIB, "MiB");
    return reader->stream ? stream_damage(reader->stream) : NULL;
}

double parse_real_with_comma(Str text) {
    char pointed[64];
    const char *comma = str_find(text, ",");
    if (!comma || text.length > sizeof pointed) return parse_real(text);
    memcpy(pointed, text.data, text.length);
    pointed[comma - text.data] = '.';
    return parse_real((Str){pointed, text.length});
}

size_t csv_find(const CsvReader *reader, const char *name) {
    for (size_t i = 0; i < reader->fields.count; i++)
        if (str_is_nocase(reader->fields.items[i], name)) return i;
    return SIZE_MAX;
}
