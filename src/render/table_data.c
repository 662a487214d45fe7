#include "base/json/tokens.h"
#include "render/tables.h"

#include <inttypes.h>

bool add_json_value(Arena *arena, Buffer *out, Value value, Unit unit) {
    switch (value.type) {
    case VALUE_TEXT: return json_encode(arena, out, value.text);
    case VALUE_REAL: return buffer_add(arena, out, str(exact_real(value.real).text));
    case VALUE_NULL: return buffer_add(arena, out, STR("null"));
    case VALUE_INTEGER: break;
    }
    if (unit == UNIT_FLAG) return buffer_add(arena, out, value.integer ? STR("true") : STR("false"));
    char digits[24];
    return buffer_add(arena, out, (Str){digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, value.integer)});
}

static bool add_json_row(Arena *arena, Buffer *line, const Table *table, size_t row) {
    TRY(buffer_add(arena, line, row ? STR(",\n{") : STR("\n{")));
    for (size_t column = 0; column < table->column_count && column_is_shown(&table->columns[column]); column++)
        TRY(buffer_add(arena, line, column ? STR(", ") : STR("")) &&
            json_encode(arena, line, str(table->columns[column].name)) && buffer_add(arena, line, STR(": ")) &&
            add_json_value(arena, line, table_get(table, row, column), table->columns[column].unit));
    return buffer_add(arena, line, STR("}"));
}

static bool add_csv_text(Arena *arena, Buffer *line, Str text) {
    Str start = str_trim(text);
    bool is_formula = start.length && start.data[0] &&
                      (strchr("=+-@", start.data[0]) || text.data[0] == '\t' || text.data[0] == '\r');
    // Spreadsheets in many locales split at semicolons, so those are quoted too.
    bool needs_quotes = text.length == 0 || str_has_any(text, "\" , ; \n \r \t");
    TRY(buffer_format(arena, line, "%s%s", needs_quotes ? "\"" : "", is_formula ? "'" : ""));
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)text.data[i];
        // CSV is read in terminals as well.
        bool is_high_control = is_c1_control(str_skip(text, i));
        if (is_high_control) c = (unsigned char)text.data[++i];
        if ((c < ' ' && !is_space((char)c)) || c == 0x7F || is_high_control)
            TRY(buffer_format(arena, line, "\\x%02x", c));
        else
            TRY(buffer_add(arena, line, c == '"' ? STR("\"\"") : (Str){text.data + i, 1}));
    }
    return buffer_add(arena, line, needs_quotes ? STR("\"") : STR(""));
}

// Row 0 is the heading.
static bool add_csv_row(Arena *arena, Buffer *line, const Table *table, size_t row) {
    for (size_t column = 0; column < table->column_count && column_is_shown(&table->columns[column]); column++) {
        Value value = row ? table_get(table, row - 1, column) : word(table->columns[column].name);
        if (column) TRY(buffer_add(arena, line, STR(",")));
        if (value.type == VALUE_TEXT)
            TRY(add_csv_text(arena, line, value.text));
        else if (value.type != VALUE_NULL)
            TRY(add_json_value(arena, line, value, table->columns[column].unit));
    }
    return buffer_add(arena, line, STR("\n"));
}

static bool print_rows(FILE *out, const Table *table, size_t count,
                       bool (*add_row)(Arena *, Buffer *, const Table *, size_t)) {
    Arena arena = {0};
    Buffer line = {0};
    bool done = true;
    for (size_t row = 0; row < count && done && !ferror(out); row++) {
        line.count = 0;
        done = add_row(&arena, &line, table, row);
        if (done) fwrite(line.items, 1, line.count, out);
    }
    arena_free(&arena);
    return done;
}

bool print_table_csv(FILE *out, const Table *table) {
    return print_rows(out, table, table->row_count + 1, add_csv_row);
}

bool print_table_json(FILE *out, const Table *table) {
    fputs("[", out);
    TRY(print_rows(out, table, table->row_count, add_json_row));
    fputs(table->row_count ? "\n]\n" : "]\n", out);
    return true;
}
