// Functions that can fail return false and describe the failure in an Error. Running out of memory needs no
// description: an Error that was never written reads as "out of memory".
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        if (!(call)) return false;                                                                                     \
    } while (0)

typedef struct {
    char message[4096];
} Error;

void error_set(Error *error, const char *format, ...) PRINTF_LIKE(2, 3);
void error_add_context(Error *error, const char *context);
const char *error_text(const Error *error);

// For `return fail(error, ...)`.
#define fail(error, ...) (error_set(error, __VA_ARGS__), false)
// For `return fail_within(error, path)`: puts "path: " before a failure that a callee described.
#define fail_within(error, context) (error_add_context(error, context), false)
