// For documents that Jansson has parsed.
#pragma once

#include <jansson.h>

// NULL when it is absent or no string.
static inline const char *text_member(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}
