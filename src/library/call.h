// libstepscope is what the Python package calls through ctypes. It is private, and changes together with
// python/stepscope/_library.py. All calls about runs have one shape: a command's arguments in, a table or text out.
#pragma once

#include "options/reading.h"
#include "pages/shared_run.h"

// The runs under some paths, and the one of them that is open. It serves one call at a time.
typedef struct {
    Arguments arguments;
    RunAccess job;
    SharedRun shared; // made when a page first asks
    void *attachment; // what another tool's interface keeps in place of the rest; may be NULL
    void (*close_attachment)(void *attachment);
} RunHandle;

// What a failure is due to, which decides the class of Python's exception.
typedef enum { ERROR_OF_QUESTION, ERROR_OF_INPUT, ERROR_OF_OUTPUT } ErrorKind;

typedef struct {
    Arguments arguments;
    RunHandle *opened, *baseline; // either may be NULL
    atomic_bool is_cancelled;

    Table table;
    Buffer text;
    ErrorKind error_kind;
} LibraryCall;

// Defines what Python reaches as call("name"), with `call` and `error` as its parameters.
#define LIBRARY_CALL(name)                                                                                             \
    bool stepscope_private_##name(LibraryCall *call, Error *error);                                                    \
    bool stepscope_private_##name(LibraryCall *call, __attribute__((unused)) Error *error)

static inline Arena *call_arena(LibraryCall *call) { return &call->arguments.arena; }
static inline const char *call_option(const LibraryCall *call, const char *name) {
    return option_value(&call->arguments, name);
}

// Takes the selection from the options, and checks it against the runs. Later failures are blamed on the input.
bool call_question(LibraryCall *call, Question *question, Error *error);

// Adds what `print` writes to the call's text.
bool call_print(LibraryCall *call, bool (*print)(FILE *out, void *context, Error *error), void *context, Error *error);

// The rest is for Python. Each `words` holds names and their values in turn, and then a NULL. An empty name makes an
// operand. NULL means that memory ran out.

RunHandle *stepscope_private_new_opened(const char *const *words);
void stepscope_private_free_opened(RunHandle *opened);

LibraryCall *stepscope_private_new_call(const char *const *words);
void stepscope_private_free_call(LibraryCall *call);
bool stepscope_private_perform(LibraryCall *call, bool (*work)(LibraryCall *, Error *), RunHandle *opened,
                               RunHandle *baseline, Error *error);
// From another thread. The call fails at its next chance.
void stepscope_private_cancel(LibraryCall *call);
int stepscope_private_blame(const LibraryCall *call);
Str stepscope_private_text(const LibraryCall *call);
