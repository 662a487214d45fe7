// Writes a JSON document from top to bottom. Commas place themselves, and a failure is remembered until the end.
// `key` is NULL inside an array. A zeroed writer is ready, and writes no spaces. The caller frees its arena.
#pragma once

#include "base/text.h"

#include <stdio.h>

typedef struct {
    Arena arena;
    Buffer text;
    bool failed;    // memory ran out
    bool is_spaced; // after commas and colons
    int line_depth; // values that are nested this deep or less each start a line
    int depth;
} Json;

// For files and output that people read too.
static inline Json readable_json(int line_depth) { return (Json){.is_spaced = true, .line_depth = line_depth}; }

// `bracket` is one of "{[" to open, and of "}]" to close.
void json_open(Json *json, const char *key, char bracket);
void json_close(Json *json, char bracket);

// Text with no data, and an UNKNOWN integer, are written as null.
void json_put_text(Json *json, const char *key, Str text);
void json_put_integer(Json *json, const char *key, int64_t value);
// These two leave the member out instead.
void json_optional_text(Json *json, const char *key, const char *text);
void json_optional_integer(Json *json, const char *key, int64_t value);

// `format` must give a JSON number.
void json_put_number(Json *json, const char *key, const char *format, ...) PRINTF_LIKE(3, 4);
void json_flag(Json *json, const char *key, bool value);
void json_texts(Json *json, const char *key, const TextVec *texts);
// `document` is JSON already.
void json_nest(Json *json, const char *key, Str document);
// An array of the values that another writer holds, for lists that grow side by side. It empties that writer.
void json_list(Json *json, const char *key, Json *items);
// Adds the members of `object`, which is JSON already, to the object that is open.
void json_merge(Json *json, Str object);

// Adds the newline that ends a file, and gives all the text. It is empty after a failure.
Str json_finish(Json *json);

// For a long document: moves what has been written to `out`, once there is enough of it.
void json_flush(Json *json, FILE *out);
// Prints the rest, and frees the arena. False when memory ran out; the caller checks the stream.
bool json_print(Json *json, FILE *out);
