// The web UI, and the answers to what it asks when a notebook's kernel is its source. The operand names the question.
#include "pages/ask.h"
#include "library/call.h"
#include "pages/bundle.h"

static bool prepare_subject(Opened *opened) {
    if (opened->subject.run || subject_init(&opened->subject, &opened->job.run, &opened->arguments.operands))
        return true;
    subject_free(&opened->subject);
    return false;
}

LIBRARY_CALL(page) { return buffer_add(call_arena(call), &call->text, str(web_page)); }

LIBRARY_CALL(ask) {
    const Arguments *arguments = &call->arguments;
    Answerer answerer = find_answerer(str(arguments->operands.items[0]));
    if (!answerer) return fail(error, "there is no question '%s'", arguments->operands.items[0]);
    if (answerer == answer_compare) return fail(error, "a chart shows one run; stepscope.diff() compares two");
    AskParameter *parameters = arena_new(call_arena(call), AskParameter, arguments->options.count + 1);
    TRY(parameters && prepare_subject(call->opened));
    for (size_t i = 0; i < arguments->options.count; i++)
        parameters[i] = (AskParameter){arguments->options.items[i].name, arguments->options.items[i].value};
    Rulebook rules = {0};
    Ask ask = {.parameters = parameters, .subject = &call->opened->subject, .rules = &rules, .question = WHOLE_RUN};
    bool done =
        answer_with(answerer, &ask, error) && buffer_add(call_arena(call), &call->text, buffer_str(&ask.answer.text));
    arena_free(&ask.answer.arena);
    return done;
}
