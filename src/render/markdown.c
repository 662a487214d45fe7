#include "render/markdown.h"

#include <ctype.h>

static bool is_word_character(char c) { return isalnum((unsigned char)c); }

// GitHub finds mentions, references, emoji and bare links after it has undone escapes, so those need a break in them.
static bool may_start_link(const char *start, const char *at) {
    if (*at == ':') return at[1] == '/' || (is_word_character(at[1]) && (at == start || at[-1] == ' '));
    if (*at == '.') return at - start >= 3 && str_is_nocase((Str){at - 3, 3}, "www");
    return (*at == '@' && at[1] && at[1] != ' ') || (*at == '#' && is_digit(at[1]));
}

static void print_escaped(FILE *out, const char *text) {
    for (const char *at = text; *at; at++) {
        bool is_inside_word = at > text && is_word_character(at[-1]) && is_word_character(at[1]);
        const char *entity = *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : *at == '&' ? "&amp;" : NULL;
        if (strchr("\\`*[]|~#$", *at) || (*at == '_' && !is_inside_word)) fputc('\\', out);
        entity ? fputs(entity, out) : fputc(*at, out);
        if (may_start_link(text, at)) fputs("&#8203;", out);
    }
}

bool print_markdown_text(FILE *out, Str text) {
    Arena arena = {0};
    Buffer printable = {0};
    size_t columns;
    bool done = add_printable(&arena, &printable, text, SIZE_MAX / 2, &columns);
    if (done) print_escaped(out, buffer_str(&printable).data);
    arena_free(&arena);
    return done;
}

static bool has_value(const Table *table, size_t column) {
    for (size_t row = 0; row < table->row_count; row++)
        if (table_get(table, row, column).type != VALUE_NULL) return true;
    return false;
}

static bool print_cell(FILE *out, const Table *table, size_t line, size_t column) {
    const Column *about = &table->columns[column];
    if (line == 0) return print_markdown_text(out, str(about->name));
    if (line == 1) return fputs(about->unit == UNIT_TEXT ? "---" : "--:", out), true;
    Value value = table_get(table, line - 2, column);
    Figure figure = value.type == VALUE_TEXT ? (Figure){""} : show_figure(value, about->unit);
    return print_markdown_text(out, value.type == VALUE_TEXT ? value.text : str(figure.text));
}

bool print_table_markdown(FILE *out, const Table *table) {
    for (size_t line = 0; line < table->row_count + 2; line++) {
        for (size_t column = 0; column < table->column_count; column++) {
            if (!column_is_shown(&table->columns[column]) || !has_value(table, column)) continue;
            fputs("| ", out);
            TRY(print_cell(out, table, line, column));
            fputs(" ", out);
        }
        fputs("|\n", out);
    }
    return true;
}

bool print_warnings_markdown(FILE *out, const TextVec *warnings) {
    for (size_t i = 0; i < min_size(warnings->count, MOST_SHOWN_WARNINGS); i++) {
        fputs(i ? "- Warning: " : "\n- Warning: ", out);
        TRY(print_markdown_text(out, str(warnings->items[i])));
        fputs("\n", out);
    }
    if (warnings->count > MOST_SHOWN_WARNINGS)
        fprintf(out, "- %zu more warnings are in `--format json`.\n", warnings->count - MOST_SHOWN_WARNINGS);
    return true;
}
