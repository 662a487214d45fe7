// Walks JSON text in place, without building a tree. Values are slices of the text, with strings still quoted.
#pragma once

#include "base/text.h"

typedef struct {
    const char *at, *end;
    bool started, broken;
} JsonCursor;

// The length of the value at the start of `text`, or 0 when there is none, it does not end there or it is nested
// beyond DEEPEST_JSON. A value that is neither string, array nor object runs to the next delimiter.
size_t json_value_length(Str text);

// A cursor over the members of an object or the items of an array. Anything else has none.
JsonCursor json_enter(Str container);

// False at the end, and at a syntax error, which also sets `broken`. The key comes without its quotes.
bool json_next_member(JsonCursor *cursor, Str *key, Str *value);
bool json_next_item(JsonCursor *cursor, Str *value);

// The value of a member or the item at an index; empty when absent.
Str json_member(Str object, const char *key);
Str json_item(Str array, size_t index);

bool json_is_number(Str value);

// A string's text without its quotes, escapes left in. Other values come back as they are.
Str json_unquoted(Str value);

// Appends a string's text as valid UTF-8 with no NUL; any other value is appended as written. A backslash that
// starts no escape stands for itself.
bool json_decode(Arena *arena, Buffer *out, Str value);

// Appends `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD.
bool json_encode(Arena *arena, Buffer *out, Str text);
