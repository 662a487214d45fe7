// Writes a JSON document from top to bottom. Commas place themselves, and a failure is remembered until the end.
// `key` is NULL inside an array.
#pragma once

#include "model/tables/table.h"

typedef struct {
    Arena arena;
    Buffer text;
    bool failed;
} Json;

// `bracket` is one of "{[" to open, and of "}]" to close.
void json_open(Json *json, const char *key, char bracket);
void json_close(Json *json, char bracket);

void json_put(Json *json, const char *key, Value value);
void json_flag(Json *json, const char *key, bool value);
// To four significant digits, which is all that a chart can show.
void json_rounded(Json *json, double value);
void json_texts(Json *json, const char *key, const TextVec *texts);
// `document` is JSON already.
void json_nest(Json *json, const char *key, Str document);
