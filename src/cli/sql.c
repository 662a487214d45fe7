#include "engine/query/sql.h"
#include "options/reading.h"

static const Option options[] = {{"format", 0, "F", "text (default), csv or json", TABLE_FORMATS}, {0}};

static bool work(RunAccess *job, Arguments *arguments, int *status, Error *error) {
    *status = EXIT_DONE;
    int format = FORMAT_TEXT;
    if (arguments->operands.count < 2) return fail(error, "give a QUERY and then a PATH");
    job->options.skips_tensors = !strcasestr(arguments->operands.items[0], "tensors");
    Table table = {0};
    bool done = option_choice(arguments, "format", &format, error) && job_find_runs(job, arguments, 1, error) &&
                job_open_run(job, error) &&
                run_sql(&job->run, &job->question, arguments->operands.items[0], &table, error) &&
                print_table(job->out, &table, (TableFormat)format, 0);
    table_free(&table);
    return done;
}

static int run(Arguments *arguments, Error *error) { return run_reading(arguments, work, error); }

const Command sql_command = {
    .name = "sql",
    .summary = "Answers a read-only SQL query over a run or a trace.\n"
               "Every view is a table; `stepscope show VIEW --columns` describes one. The dialect is SQLite's, with\n"
               "median(x), percentile(x, 0..100), stddev(x) and REGEXP.",
    .usage = "QUERY PATH... [options]",
    .examples = "  stepscope sql \"select rank, median(duration_ns) from steps group by rank\" logs/\n"
                "  stepscope sql \"select name, total_ns from kernels where name regexp 'gemm|conv'\" trace.json\n",
    .options = options,
    .shared_options = reading_options,
    .usage_status = EXIT_BAD_INPUT,
    .run = run};
