// The report, in each of its formats.
#include "library/call.h"
#include "pages/html_report.h"
#include "render/markdown.h"
#include "render/reports.h"
#include "supervisor/policy.h"

enum { AS_TEXT, AS_JSON, AS_MARKDOWN, AS_HTML };

typedef struct {
    Opened *opened;
    Question question;
    Policy policy;
    int format;
} Order;

static bool print_report(FILE *out, void *context, Error *error) {
    Order *order = context;
    Run *run = &order->opened->job.run;
    const Rulebook *rules = &order->policy.rules;
    if (order->format == AS_HTML)
        return print_html_report(out, run, &order->question, rules, &order->opened->arguments.operands, error);
    Report report;
    bool done = judge_run(run, &order->question, rules, &report, error) &&
                (order->format == AS_TEXT   ? print_report_text(out, &report, (Screen){0})
                 : order->format == AS_JSON ? print_report_json(out, &report)
                                            : print_report_markdown(out, &report));
    arena_free(&report.arena);
    return done;
}

LIBRARY_CALL(report) {
    Order order = {.opened = call->opened,
                   .format = choice_index("text json markdown html", call_option(call, "format"))};
    Arguments *arguments = &call->arguments;
    double peak_tflops = NAN;
    TRY(option_real(arguments, "peak-tflops", &peak_tflops, error) &&
        read_policy(arguments, false, &order.policy, error) && call_question(call, &order.question, error));
    order.question.peak_tflops = peak_tflops;
    return call_print(call, print_report, &order, error);
}
