#include "render/json.h"
#include "render/tables.h"

#include <inttypes.h>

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
        char digits[24];
        if (column) TRY(buffer_add(arena, line, STR(",")));
        if (value.type == VALUE_TEXT)
            TRY(add_csv_text(arena, line, value.text));
        else if (value.type == VALUE_REAL)
            TRY(buffer_add(arena, line, str(exact_real(value.real).text)));
        else if (value.type == VALUE_INTEGER && table->columns[column].unit == UNIT_FLAG)
            TRY(buffer_add(arena, line, value.integer ? STR("true") : STR("false")));
        else if (value.type == VALUE_INTEGER)
            TRY(buffer_add(arena, line,
                           (Str){digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64, value.integer)}));
    }
    return buffer_add(arena, line, STR("\n"));
}

bool print_table_csv(FILE *out, const Table *table) {
    Arena arena = {0};
    Buffer line = {0};
    bool done = true;
    for (size_t row = 0; row <= table->row_count && done && !ferror(out); row++) {
        line.count = 0;
        done = add_csv_row(&arena, &line, table, row);
        if (done) fwrite(line.items, 1, line.count, out);
    }
    arena_free(&arena);
    return done;
}

bool print_table_json(FILE *out, const Table *table) {
    Json json = readable_json(1);
    json_rows(&json, NULL, table, out);
    return json_print(&json, out);
}
