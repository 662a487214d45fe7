#include "read/csv.h"

#include "base/numbers.h"

// A longer line is taken in pieces, none of which will make sense.
enum { CHUNK_SIZE = 1 << 16, LONGEST_LINE = 1 << 24 };

static const char *find_newline(Str text) { return text.length ? memchr(text.data, '\n', text.length) : NULL; }

static bool fill_window(CsvReader *reader) {
    Buffer *window = &reader->window;
    while (reader->stream && !find_newline(reader->unread) && reader->unread.length < LONGEST_LINE) {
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

static bool split(CsvReader *reader, Str line) {
    reader->fields.count = reader->unquoted.count = 0;
    TRY(vec_reserve(reader->arena, &reader->unquoted, line.length + 1));
    while ((line = str_trim(line)).length) {
        Str field;
        if (line.data[0] == '"') {
            line = str_skip(line, 1);
            if (!take_quoted(&reader->unquoted, &line, &field)) break;
            str_take(&line, ',');
        } else {
            field = str_take(&line, ',');
        }
        TRY(vec_push(reader->arena, &reader->fields, str_trim(field)));
    }
    return true;
}

bool csv_next(CsvReader *reader) {
    reader->is_out_of_memory = !fill_window(reader);
    if (reader->is_out_of_memory || reader->unread.length == 0) return false;
    reader->is_unended = !find_newline(reader->unread);
    Str line = str_take(&reader->unread, '\n');
    reader->is_out_of_memory = !split(reader, str_skip(line, str_starts(line, "\xEF\xBB\xBF") ? 3 : 0));
    return !reader->is_out_of_memory;
}

size_t csv_find(const CsvReader *reader, const char *name) {
    for (size_t i = 0; i < reader->fields.count; i++)
        if (str_is(reader->fields.items[i], name)) return i;
    return SIZE_MAX;
}
