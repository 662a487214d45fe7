// The comparison of the run with the baseline.
#include "engine/report/diff.h"
#include "library/call.h"
#include "render/comparisons.h"

enum { AS_TEXT, AS_JSON, AS_MARKDOWN };

typedef struct {
    LibraryCall *call;
    Question question;
    int format;
} DiffRequest;

static bool print_comparison(FILE *out, void *context, Error *error) {
    const DiffRequest *request = context;
    Run *before = &request->call->baseline->job.run, *after = &request->call->opened->job.run;
    Comparison comparison = {0};
    bool done = compare_runs(before, after, &request->question, &comparison, error) &&
                (request->format == AS_TEXT   ? print_comparison_text(out, &comparison, (Screen){0})
                 : request->format == AS_JSON ? print_comparison_json(out, &comparison)
                                              : print_comparison_markdown(out, &comparison));
    comparison_free(&comparison);
    return done;
}

LIBRARY_CALL(diff) {
    DiffRequest request = {.call = call, .format = choice_index("text json markdown", call_option(call, "format"))};
    return call_question(call, &request.question, error) && call_print(call, print_comparison, &request, error);
}
