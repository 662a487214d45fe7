// Finding runs, and reading one.
#include "analyze/core/all_views.h"
#include "library/call.h"

// Gives the `runs` view.
LIBRARY_CALL(find) {
    Arguments *arguments = &call->opened->arguments;
    RunAccess *job = &call->opened->job;
    TRY(job_read_options(job, arguments, error));
    job->options.kept_bytes = KEPT_FOR_MANY_QUESTIONS;
    call->error_kind = ERROR_OF_INPUT;
    TRY(find_runs(&arguments->arena, &arguments->operands, option_value(arguments, "run"), &job->found, error));
    table_init(&call->table, runs_view.columns, runs_view.column_count);
    return list_runs(job->found.runs.items, job->found.runs.count, &call->table);
}

// Reads the first run that was found, and gives the warnings.
LIBRARY_CALL(open) {
    static const Column columns[] = {{.name = "warning"}};
    RunAccess *job = &call->opened->job;
    Run *run = &job->run;
    RunOptions options = job->options;
    options.is_cancelled = &call->is_cancelled;
    call->error_kind = ERROR_OF_INPUT;
    TRY(run_open(run, &job->found.runs.items[0], options, error));
    for (size_t i = 0; i < job->found.warnings.count; i++)
        TRY(vec_push(&run->arena, &run->warnings, job->found.warnings.items[i]));
    table_init(&call->table, columns, COUNT_OF(columns));
    for (size_t i = 0; i < run->warnings.count; i++) TRY(table_add(&call->table, word(run->warnings.items[i])));
    return true;
}
