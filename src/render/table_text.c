#include "render/tables.h"

enum { WIDEST_TEXT = 72, NARROWEST_TEXT = 28, GUTTER = 2 };

typedef struct {
    size_t width; // 0 for a column that is left out
    bool is_text;
} ColumnLayout;

typedef struct {
    Arena arena;
    const Table *table;
    size_t rows;
    ColumnLayout *layouts;
    Buffer cell, line;
} Printer;

// Figures carry their own units, so the heading need not.
static Str heading_of(const Column *column) {
    Str name = str(column->name);
    if ((column->unit == UNIT_DURATION || column->unit == UNIT_TIME) && str_ends(name, "_ns")) name.length -= 3;
    return name;
}

// Row `rows` is the heading.
static bool make_cell(Printer *printer, size_t row, size_t column, size_t most, size_t *width) {
    const Column *about = &printer->table->columns[column];
    Value value = row == printer->rows ? text(heading_of(about)) : table_get(printer->table, row, column);
    Figure figure = value.type == VALUE_TEXT ? (Figure){""} : show_figure(value, about->unit);
    printer->cell.count = 0;
    return add_printable(&printer->arena, &printer->cell, value.type == VALUE_TEXT ? value.text : str(figure.text),
                         most, width);
}

static bool measure(Printer *printer, size_t column) {
    const Table *table = printer->table;
    ColumnLayout *layout = &printer->layouts[column];
    bool has_value = table->columns[column].unit == UNIT_ANY || printer->rows == 0;
    for (size_t row = 0; row <= printer->rows; row++) {
        size_t width;
        ValueType type = row < printer->rows ? table_get(table, row, column).type : VALUE_NULL;
        TRY(make_cell(printer, row, column, table->column_count == 1 ? SIZE_MAX / 2 : WIDEST_TEXT, &width));
        if (width > layout->width) layout->width = width;
        layout->is_text |= type == VALUE_TEXT;
        has_value |= type != VALUE_NULL;
    }
    if (!has_value || !column_is_shown(&table->columns[column])) layout->width = 0;
    return true;
}

// Narrows the text columns, then drops columns from the right. Returns how many it dropped.
static size_t fit(Printer *printer, size_t screen_width) {
    size_t count = printer->table->column_count, total = 0, dropped = 0;
    for (size_t i = 0; i < count; i++) total += printer->layouts[i].width ? printer->layouts[i].width + GUTTER : 0;
    for (size_t i = count; i-- > 0 && total > screen_width + GUTTER;) {
        ColumnLayout *layout = &printer->layouts[i];
        size_t cut = layout->is_text && layout->width > NARROWEST_TEXT
                         ? min_size(layout->width - NARROWEST_TEXT, total - screen_width - GUTTER)
                         : 0;
        layout->width -= cut;
        total -= cut;
    }
    for (size_t i = count; i-- > 1 && total > screen_width + GUTTER;) {
        if (!printer->layouts[i].width) continue;
        total -= printer->layouts[i].width + GUTTER;
        printer->layouts[i].width = 0;
        dropped++;
    }
    return dropped;
}

static bool print_row(FILE *out, Printer *printer, size_t row, bool bold) {
    Buffer *line = &printer->line;
    line->count = 0;
    for (size_t column = 0; column < printer->table->column_count; column++) {
        ColumnLayout layout = printer->layouts[column];
        size_t width;
        if (!layout.width) continue;
        TRY(make_cell(printer, row, column, layout.width, &width));
        int padding = (int)(layout.width - min_size(width, layout.width));
        TRY(buffer_format(&printer->arena, line, "%*s%s%*s", layout.is_text ? 0 : padding, "",
                          buffer_str(&printer->cell).data, GUTTER + (layout.is_text ? padding : 0), ""));
    }
    while (line->count && vec_last(line) == ' ') line->count--;
    fprintf(out, "%s%.*s%s\n", bold ? "\033[1m" : "", STR_ARGS(buffer_str(line)), bold ? "\033[0m" : "");
    return true;
}

static bool print_with(FILE *out, Printer *printer, Screen screen) {
    const Table *table = printer->table;
    TRY(printer->layouts = arena_new(&printer->arena, ColumnLayout, table->column_count));
    for (size_t column = 0; column < table->column_count; column++) TRY(measure(printer, column));
    size_t dropped = screen.width ? fit(printer, screen.width) : 0;
    TRY(print_row(out, printer, printer->rows, screen.colour));
    for (size_t row = 0; row < printer->rows; row++) TRY(print_row(out, printer, row, false));
    size_t more = table->row_count + table->rows_left_out - printer->rows;
    if (more) fprintf(out, "... %zu more rows; --limit 0 shows all\n", more);
    if (dropped) fprintf(out, "... %zu more columns; pipe to `less -S`, or use --format csv\n", dropped);
    return true;
}

bool print_table_text(FILE *out, const Table *table, size_t limit, Screen screen) {
    Printer printer = {.table = table, .rows = limit ? min_size(limit, table->row_count) : table->row_count};
    bool done = print_with(out, &printer, screen);
    arena_free(&printer.arena);
    return done;
}
