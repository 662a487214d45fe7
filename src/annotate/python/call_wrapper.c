// The C half of the agent's core/call_wrapper.py: a method that calls hooks around a thread's outermost call of it.
#include "annotate/agent_api.h"
#include "annotate/python/callable.h"

static PythonObject *busy_name, *call_name;

// The wrapper, if any, whose calls this thread passes on without asking Python whether it is busy.
static _Thread_local const CallableFields *entered;

// -1 with Python's error set.
static int is_busy(const CallableFields *wrapper) {
    PythonObject *busy = python.get_attribute(wrapper->state, busy_name);
    int answer = busy ? python.is_true(busy) : -1;
    python.drop_reference(busy);
    return answer;
}

typedef struct {
    PythonObject *type, *value, *traceback;
} PythonError;

static PythonError take_error(void) {
    PythonError error;
    python.fetch_error(&error.type, &error.value, &error.traceback);
    python.normalize_error(&error.type, &error.value, &error.traceback);
    if (error.traceback) python.set_traceback(error.value, error.traceback);
    return error;
}

// As at the end of a `finally` block: an error that has been raised since goes first, with this one as its context.
static void raise_again(PythonError error) {
    if (python.error_occurred()) {
        PythonError later = take_error();
        if (error.value != later.value)
            python.give_context(later.value, error.value);
        else
            python.drop_reference(error.value);
        python.drop_reference(error.type);
        python.drop_reference(error.traceback);
        error = later;
    }
    python.restore_error(error.type, error.value, error.traceback);
}

// A hook raises only what is the job's, such as a signal's exception.
static PythonObject *call_hook(const CallableFields *wrapper, PythonObject *hook, PythonObject *first,
                               PythonObject *second, PythonObject *third_or_null) {
    PythonObject *result = call_unseen(wrapper, hook, first, second, third_or_null);
    if (!result) {
        PythonError error = take_error();
        python.drop_reference(call_unseen(wrapper, wrapper->interrupted, NULL, NULL, NULL));
        raise_again(error);
    }
    return result;
}

static PythonObject *end_call(const CallableFields *wrapper, PythonObject *token, PythonObject *result) {
    if (!result) {
        PythonError error = take_error();
        python.drop_reference(call_hook(wrapper, wrapper->end, token, python.none, error.value));
        raise_again(error);
        return NULL;
    }
    PythonObject *ended = call_hook(wrapper, wrapper->end, token, result, python.none);
    python.drop_reference(ended ? ended : result);
    return ended ? result : NULL;
}

static PythonObject *call_outermost(const CallableFields *wrapper, PythonObject *positional, PythonObject *named) {
    int busy = is_busy(wrapper);
    if (busy < 0) return NULL;
    PythonObject *token = busy ? NULL : call_hook(wrapper, wrapper->begin, positional, named, NULL);
    if (!busy && !token) return NULL;
    const CallableFields *before = entered;
    // If the hook declines this call, one inside it may be the outermost that counts.
    if (token != python.none) entered = wrapper;
    PythonObject *result = python.call(wrapper->function, positional, named);
    entered = before;
    if (token && token != python.none) result = end_call(wrapper, token, result);
    python.drop_reference(token);
    return result;
}

static PythonObject *pack_positional(PythonObject *const *arguments, ssize_t count) {
    PythonObject *tuple = python.new_tuple(count);
    for (ssize_t i = 0; tuple && i < count; i++) {
        python.add_reference(arguments[i]);
        python.give_to_tuple(tuple, i, arguments[i]);
    }
    return tuple;
}

static PythonObject *pack_named(PythonObject *const *values, PythonObject *keywords) {
    PythonObject *dict = python.new_dict();
    for (ssize_t i = 0, count = keywords ? python.tuple_size(keywords) : 0; dict && i < count; i++) {
        if (python.set_in_dict(dict, python.tuple_item(keywords, i), values[i]) == 0) continue;
        python.drop_reference(dict);
        return NULL;
    }
    return dict;
}

static PythonObject *call(PythonObject *self, PythonObject *const *arguments, size_t flagged, PythonObject *keywords) {
    const CallableFields *wrapper = callable_fields(self);
    bool is_nested = entered == wrapper;
    if (is_nested && python.vectorcall) return python.vectorcall(wrapper->function, arguments, flagged, keywords);

    // The class may drop the wrapper during the call, and its caller may have only borrowed it.
    python.add_reference(self);
    ssize_t count = argument_count(flagged);
    PythonObject *positional = pack_positional(arguments, count);
    PythonObject *named = positional ? pack_named(keywords ? arguments + count : NULL, keywords) : NULL;
    PythonObject *result = NULL;
    if (named)
        result =
            is_nested ? python.call(wrapper->function, positional, named) : call_outermost(wrapper, positional, named);
    python.drop_reference(named);
    python.drop_reference(positional);
    python.drop_reference(self);
    return result;
}

// Python calls a method without binding it. So this is for `super().__call__`, or for code that keeps
// `module.__call__`. That gets the original, since torch.compile may meet it later and follows no other bound method.
static PythonObject *bind(PythonObject *self, PythonObject *instance, PythonObject *owner) {
    if (!instance || instance == python.none) {
        python.add_reference(self);
        return self;
    }
    const CallableFields *wrapper = callable_fields(self);
    bool needs_hooks = false;
    if (owner && entered != wrapper) {
        PythonObject *own_call = python.get_attribute(owner, call_name);
        if (!own_call) return NULL;
        needs_hooks = own_call != self;
        python.drop_reference(own_call);
    }
    return python.call_with(python.method_type, needs_hooks ? self : wrapper->function, instance, NULL);
}

PythonObject *stepscope_private_wrapper_type(PythonObject *bases) {
    busy_name = python.intern("busy");
    call_name = busy_name ? python.intern("__call__") : NULL;
    return call_name ? callable_type(bases, bind) : NULL;
}

void stepscope_private_start_wrapper(PythonObject *self, PythonObject *get_trace, PythonObject *original,
                                     PythonObject *state, PythonObject *begin, PythonObject *end,
                                     PythonObject *interrupted) {
    *callable_fields(self) = (CallableFields){call, get_trace, original, state, begin, end, interrupted};
}
