// Reads CSV a line at a time, as tools write it and as spreadsheets save it again. Tools' logs are mixed with other
// output, so a quote never spans lines.
#pragma once

#include "base/io/stream.h"
#include "base/numbers.h"

// Such as a title, or blank ones.
enum { MOST_LINES_BEFORE_HEADINGS = 5 };

typedef VEC(Str) Fields;

typedef struct {
    Arena *arena;
    Stream *stream; // NULL when all the text is in `unread`
    Str unread;
    Buffer window, unquoted;
    // A comma, a semicolon or a tab, as the first line with any shows. Set it to 0 after a line that is no part of the
    // table.
    char separator;
    size_t line;     // the current one's number, from 1
    Str text;        // the current line, as written
    Fields fields;   // of the current line, trimmed
    bool is_unended; // the file stops within the current line
    bool is_out_of_memory, is_line_too_long;
} CsvReader;

// False at the end. A line whose last quote is not closed lacks that field.
bool csv_next(CsvReader *reader);

// Makes the words of the current line its fields. False when memory runs out.
bool csv_split_at_blanks(CsvReader *reader);

// What ended the lines early, or NULL.
const char *csv_damage(const CsvReader *reader);

// NULL data for a field that the line does not have.
static inline Str csv_field(const CsvReader *reader, size_t index) {
    return index < reader->fields.count ? reader->fields.items[index] : (Str){0};
}

// As parse_real, but a comma may be the decimal mark, as a spreadsheet writes it in much of the world.
double parse_real_with_comma(Str text);

// The field as a number, or NAN. Between commas, a comma in it could as well group digits, so that is no number.
static inline double csv_real(const CsvReader *reader, size_t index) {
    return (reader->separator == ',' ? parse_real : parse_real_with_comma)(csv_field(reader, index));
}

// SIZE_MAX when no field of the line is `name`, in any case.
size_t csv_find(const CsvReader *reader, const char *name);

static inline bool csv_is_blank(const CsvReader *reader) {
    for (size_t i = 0; i < reader->fields.count; i++)
        if (reader->fields.items[i].length) return false;
    return true;
}
