// The two calls that every step makes many times, as Python built-ins: through ctypes each costs several times as much.
// This needs only the stable ABI, whose functions the agent passes in, so the library still links libc alone.
#include "annotate/agent_api.h"

#include <sys/types.h>

// PyMethodDef, and METH_FASTCALL.
typedef struct {
    const char *name;
    void *(*call)(void *self, void *const *arguments, ssize_t count);
    int flags;
    const char *help;
} Method;
enum { FAST_CALL = 0x80, MOST_ARGUMENTS = 3 };

static PythonApi python;

// Arguments that are not given are 0. False with Python's error set.
static bool read_integers(void *const *arguments, ssize_t count, int values[MOST_ARGUMENTS]) {
    for (ssize_t i = 0; i < MOST_ARGUMENTS; i++) {
        long value = i < count ? python.as_long(arguments[i]) : 0;
        if (value == -1 && python.error_occurred()) return false;
        values[i] = (int)value;
    }
    return true;
}

// `self` is None.
static void *begin(void *self, void *const *arguments, ssize_t count) {
    int values[MOST_ARGUMENTS];
    if (!read_integers(arguments, count, values)) return NULL;
    stepscope_private_begin(values[0]);
    python.add_reference(self);
    return self;
}

static void *end(void *self, void *const *arguments, ssize_t count) {
    int values[MOST_ARGUMENTS];
    if (!read_integers(arguments, count, values)) return NULL;
    stepscope_private_end(values[0], values[1], values[2]);
    python.add_reference(self);
    return self;
}

void *stepscope_private_builtin(const PythonApi *api, void *none, bool ends) {
    static const Method methods[] = {{"begin", begin, FAST_CALL, NULL}, {"end", end, FAST_CALL, NULL}};
    python = *api;
    return python.new_function(&methods[ends], none, NULL);
}
