#include "analyze/views/all.h"
#include "cli/reading.h"
#include "render/words.h"

enum { DEFAULT_LIMIT = 25 };

static const Option options[] = {
    {"by", 0, "KEY", "group by this too: the view named VIEW_by_KEY"},
    {"param", 0, "K=V", "peak_tflops=N gives the device's peak, for `ops`"},
    {"format", 0, "F", "text (default), csv or json", TABLE_FORMATS},
    {"limit", 0, "N", "rows of text to show; 0 for all (default: 25)"},
    {"columns", 0, NULL, "describe the view's columns instead; needs no PATH"},
    {0},
};

static const char *unit_name(Unit unit) {
    static const char *const names[] = {"text",           "flag",   "id",     "count",  "ns",
                                        "ns from origin", "bytes",  "number", "0 to 1", "bytes/s",
                                        "FLOP",           "FLOP/s", "any"};
    return names[unit];
}

static bool list_views(Table *table) {
    static const Column columns[] = {{.name = "view"}, {.name = "help"}};
    table_init(table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < view_count; i++) TRY(table_add(table, word(all_views[i]->name), word(all_views[i]->help)));
    return true;
}

static bool list_columns(const View *view, Table *table) {
    static const Column columns[] = {{.name = "column"}, {.name = "unit"}, {.name = "help"}};
    table_init(table, columns, COUNT_OF(columns));
    for (const Column *column = view->columns; column < view->columns + view->column_count; column++)
        if (column_is_shown(column))
            TRY(table_add(table, word(column->name), word(unit_name(column->unit)), word(column->help)));
    return true;
}

static bool read_parameters(const Arguments *arguments, const View *view, Question *question, Error *error) {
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

static bool fill_table(Job *job, Arguments *arguments, Table *table, int64_t *limit, Error *error) {
    const View *view;
    if (arguments->operands.count == 0 || option_value(arguments, "columns")) *limit = 0;
    if (arguments->operands.count == 0) return list_views(table);
    TRY(find_view(arguments->operands.items[0], option_value(arguments, "by"), &view, error) &&
        read_parameters(arguments, view, &job->question, error));
    if (option_value(arguments, "columns")) return list_columns(view, table);
    TRY(job_find_runs(job, arguments, 1, error));
    if (view == &runs_view) {
        table_init(table, view->columns, view->column_count);
        return list_runs(job->found.runs.items, job->found.runs.count, table);
    }
    TRY(job_open_run(job, error) &&
        run_views(&job->run, &job->question, &(Request){.view = view, .result = table}, 1, error));
    if (table->row_count == 0 && view->empty) print_message("no rows. ", view->empty);
    return true;
}

static bool work(Job *job, Arguments *arguments, int *status, Error *error) {
    *status = EXIT_DONE;
    int format = FORMAT_TEXT;
    int64_t limit = DEFAULT_LIMIT;
    Table table = {0};
    bool done = option_choice(arguments, "format", &format, error) &&
                option_number(arguments, "limit", 0, INT32_MAX, &limit, error) &&
                fill_table(job, arguments, &table, &limit, error) &&
                print_table(job->out, &table, (TableFormat)format, (size_t)limit);
    table_free(&table);
    return done;
}

static int run(Arguments *arguments, Error *error) { return run_reading(arguments, work, error); }

const Command show_command = {.name = "show",
                              .summary = "Prints one view of a run or a trace. With no VIEW, lists the views.",
                              .usage = "[VIEW PATH...] [options]",
                              .examples = "  stepscope show\n"
                                          "  stepscope show steps stepscope-runs/20260105-100000\n"
                                          "  stepscope show ops trace.json.gz --by shape --steps 5:8\n"
                                          "  stepscope show kernels logs/ --format csv > kernels.csv\n",
                              .options = options,
                              .shared_options = reading_options,
                              .usage_status = EXIT_BAD_INPUT,
                              .run = run};
