#include "base/error.h"

#include "base/mirror_paths.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    show_uris(error->message);
}

void error_add_context(Error *error, const char *context) {
    Error cause = *error;
    error_set(error, "%s: %s", context, error_text(&cause));
}

const char *error_text(const Error *error) { return error->message[0] ? error->message : "out of memory"; }
