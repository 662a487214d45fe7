// The report, in each of its formats.
#include "library/call.h"
#include "pages/html_report.h"
#include "render/markdown.h"
#include "render/reports.h"
#include "supervisor/policy.h"

enum { AS_TEXT, AS_JSON, AS_MARKDOWN, AS_HTML };

typedef struct {
    RunHandle *opened;
    Question question;
    Policy policy;
    int format;
} ReportRequest;

static bool print_report(FILE *out, void *context, Error *error) {
    ReportRequest *request = context;
    Run *run = &request->opened->job.run;
    const Rulebook *rules = &request->policy.rules;
    if (request->format == AS_HTML)
        return print_html_report(out, run, &request->question, rules, &request->opened->arguments.operands, error);
    Report report;
    bool done = judge_run(run, &request->question, rules, &report, error) &&
                (request->format == AS_TEXT   ? print_report_text(out, &report, (Screen){0})
                 : request->format == AS_JSON ? print_report_json(out, &report)
                                              : print_report_markdown(out, &report));
    arena_free(&report.arena);
    return done;
}

LIBRARY_CALL(report) {
    ReportRequest request = {.opened = call->opened,
                             .format = choice_index("text json markdown html", call_option(call, "format"))};
    Arguments *arguments = &call->arguments;
    double peak_tflops = NAN;
    TRY(option_real(arguments, "peak-tflops", &peak_tflops, error) &&
        read_policy(arguments, false, &request.policy, error) && call_question(call, &request.question, error));
    request.question.peak_tflops = peak_tflops;
    return call_print(call, print_report, &request, error);
}
