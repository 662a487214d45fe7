#include "analyze/core/all_views.h"
#include "options/reading.h"
#include "options/view_options.h"
#include "render/words.h"

enum { DEFAULT_LIMIT = 25 };

static const Option options[] = {
    {"by", 0, "KEY", "also group by KEY, as in `show ops --by shape`, which is the view ops_by_shape"},
    {"param", 0, "K=V", "peak_tflops=N sets one GPU's peak TFLOP/s, for the view `ops`"},
    {"format", 0, "F", "text (default), csv or json", TABLE_FORMATS},
    {"limit", 0, "N", "rows of text to show; 0 for all (default: 25)"},
    {"columns", 0, NULL, "describe the view's columns instead; needs no PATH"},
    {0},
};

static bool fill_table(RunAccess *job, Arguments *arguments, Table *table, int64_t *limit, Error *error) {
    const View *view;
    if (arguments->operands.count == 0 || option_value(arguments, "columns")) *limit = 0;
    if (arguments->operands.count == 0) return list_views(table);
    TRY(find_view(arguments->operands.items[0], option_value(arguments, "by"), &view, error) &&
        read_view_parameters(arguments, view, &job->question, error));
    if (option_value(arguments, "columns")) return list_columns(view, table);
    TRY(job_find_runs(job, arguments, 1, error));
    if (view == &runs_view) {
        table_init(table, view->columns, view->column_count);
        return list_runs(job->found.runs.items, job->found.runs.count, table);
    }
    job->options.skips_tensors = !str_starts(str(view->name), "tensors");
    TRY(job_open_run(job, error) &&
        run_views(&job->run, &job->question, &(Request){.view = view, .most_rows = (size_t)*limit, .result = table}, 1,
                  error));
    if (table->row_count == 0 && view->empty) print_message("no rows. ", view->empty);
    return true;
}

static bool work(RunAccess *job, Arguments *arguments, int *status, Error *error) {
    *status = EXIT_DONE;
    int format = FORMAT_TEXT;
    int64_t limit = DEFAULT_LIMIT;
    Table table = {0};
    bool done = option_choice(arguments, "format", &format, error) &&
                option_number(arguments, "limit", 0, INT32_MAX, &limit, error) &&
                fill_table(job, arguments, &table, format == FORMAT_TEXT ? &limit : &(int64_t){0}, error) &&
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
