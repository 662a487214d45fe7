// The comparison of the run with the baseline.
#include "engine/report/diff.h"
#include "library/call.h"
#include "render/comparisons.h"

enum { AS_TEXT, AS_JSON, AS_MARKDOWN };

typedef struct {
    Call *call;
    Question question;
    int format;
} Order;

static bool print_comparison(FILE *out, void *context, Error *error) {
    const Order *order = context;
    Run *before = &order->call->baseline->job.run, *after = &order->call->opened->job.run;
    Comparison comparison = {0};
    bool done = compare_runs(before, after, &order->question, &comparison, error) &&
                (order->format == AS_TEXT   ? print_comparison_text(out, &comparison, (Screen){0})
                 : order->format == AS_JSON ? print_comparison_json(out, &comparison)
                                            : print_comparison_markdown(out, &comparison));
    comparison_free(&comparison);
    return done;
}

LIBRARY_CALL(diff) {
    Order order = {.call = call, .format = choice_index("text json markdown", call_option(call, "format"))};
    return call_question(call, &order.question, error) && call_print(call, print_comparison, &order, error);
}
