// The timeline, written to the file that the option `output` names.
#include "pages/export.h"
#include "library/call.h"

LIBRARY_CALL(export) {
    RunAccess *job = &call->opened->job;
    Question question;
    TRY(call_question(call, &question, error));
    job->out = stdout;
    job->output_path = job->draft_path = NULL;
    call->error_kind = ERROR_OF_OUTPUT;
    TRY(job_open_output(job, &call->arguments, error));
    bool is_read = export_timeline(job->out, &job->run, &question, error);
    if (!is_read) call->error_kind = ERROR_OF_INPUT;
    return job_close_output(job, is_read, error);
}
