#include "options/view_options.h"

static const char *unit_name(Unit unit) {
    static const char *const names[] = {"text",           "flag",   "id",     "count",  "ns",
                                        "ns from origin", "bytes",  "number", "0 to 1", "bytes/s",
                                        "FLOP",           "FLOP/s", "any"};
    return names[unit];
}

bool list_views(Table *table) {
    static const Column columns[] = {{.name = "view"}, {.name = "help"}};
    table_init(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < view_count; i++) TRY(table_add(table, word(all_views[i]->name), word(all_views[i]->help)));
    return true;
}

bool list_columns(const View *view, Table *table) {
    static const Column columns[] = {{.name = "column"}, {.name = "unit"}, {.name = "help"}};
    table_init(table, columns, COUNT_OF(columns));
    for (const Column *column = view->columns; column < view->columns + view->column_count; column++)
        if (column_is_shown(column))
            TRY(table_add(table, word(column->name), word(unit_name(column->unit)), word(column->help)));
    return true;
}

bool read_view_parameters(const Arguments *arguments, const View *view, Question *question, Error *error) {
    for (size_t i = 0; i < arguments->options.count; i++) {
        if (strcmp(arguments->options.items[i].name, "param") != 0) continue;
        Str value = str(arguments->options.items[i].value), key = str_take(&value, '=');
        if (!str_starts(str(view->name), "ops")) return fail(error, "the view '%s' takes no --param", view->name);
        if (!str_is(key, "peak_tflops"))
            return fail(error, "the view '%s' has no parameter '%.*s'; it has peak_tflops", view->name, STR_ARGS(key));
        question->peak_tflops = parse_real(value);
        if (!(question->peak_tflops > 0))
            return fail(error, "peak_tflops takes a number above 0, not '%.*s'", STR_ARGS(value));
    }
    return true;
}
