// What Python calls for the sampling timer's signal, wherever the job happens to be.
#include "annotate/agent_api.h"
#include "annotate/python/callable.h"
#include "annotate/sampling.h"

// Takes a signal's number and a frame.
static PythonObject *handle(PythonObject *self, PythonObject *const *arguments, size_t flagged,
                            PythonObject *keywords) {
    (void)keywords;
    const CallableFields *handler = callable_fields(self);
    if (argument_count(flagged) == 2 && has_untaken_ticks()) {
        PythonObject *result = call_unseen(handler, handler->function, arguments[1], NULL, NULL);
        if (result) return result;
        if (!python.error_matches(python.recursion_error)) return NULL;
        // The job is near its limit, and may never reach it without us. The ticks wait for the next call.
        python.clear_error();
    }
    python.add_reference(python.none);
    return python.none;
}

PythonObject *stepscope_private_tick_handler_type(PythonObject *bases) { return callable_type(bases, NULL); }

void stepscope_private_start_tick_handler(PythonObject *self, PythonObject *get_trace, PythonObject *take_ticks) {
    *callable_fields(self) = (CallableFields){.vectorcall = handle, .get_trace = get_trace, .function = take_ticks};
}
