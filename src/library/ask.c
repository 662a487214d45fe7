// The web UI, and the answers to what it asks when a notebook's kernel is its source. The operand names the question.
#include "library/call.h"
#include "pages/bundle.h"
#include "pages/request.h"

static bool prepare_subject(RunHandle *opened) {
    if (opened->shared.run || shared_run_init(&opened->shared, &opened->job.run, &opened->arguments.operands))
        return true;
    shared_run_free(&opened->shared);
    return false;
}

LIBRARY_CALL(page) { return buffer_add(call_arena(call), &call->text, str(web_page)); }

LIBRARY_CALL(ask) {
    const Arguments *arguments = &call->arguments;
    Answerer answerer = find_answerer(str(arguments->operands.items[0]));
    if (!answerer) return fail(error, "there is no question '%s'", arguments->operands.items[0]);
    if (answerer == answer_compare) return fail(error, "a chart shows one run; stepscope.diff() compares two");
    PageParameter *parameters = arena_new(call_arena(call), PageParameter, arguments->options.count + 1);
    TRY(parameters && prepare_subject(call->opened));
    for (size_t i = 0; i < arguments->options.count; i++)
        parameters[i] = (PageParameter){arguments->options.items[i].name, arguments->options.items[i].value};
    Rulebook rules = {0};
    PageRequest page_request = {
        .parameters = parameters, .shared = &call->opened->shared, .rules = &rules, .question = WHOLE_RUN};
    bool done = answer_with(answerer, &page_request, error) &&
                buffer_add(call_arena(call), &call->text, buffer_str(&page_request.answer.text));
    arena_free(&page_request.answer.arena);
    return done;
}
