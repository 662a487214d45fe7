#include "pages/json.h"

#include "render/tables.h"

static void append(Json *json, Str text) { json->failed |= !buffer_add(&json->arena, &json->text, text); }

static void begin_value(Json *json, const char *key) {
    if (json->text.count && vec_last(&json->text) != '{' && vec_last(&json->text) != '[') append(json, STR(","));
    if (!key) return;
    json->failed |= !add_json_value(&json->arena, &json->text, word(key), UNIT_TEXT);
    append(json, STR(":"));
}

void json_open(Json *json, const char *key, char bracket) { json_nest(json, key, (Str){&bracket, 1}); }

void json_close(Json *json, char bracket) { append(json, (Str){&bracket, 1}); }

// A timeline is mostly integers, and snprintf would be most of its time.
static void append_integer(Json *json, int64_t value) {
    char digits[24], *end = digits + sizeof digits, *at = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--at = '-';
    append(json, str_between(at, end));
}

void json_put(Json *json, const char *key, Value value) {
    begin_value(json, key);
    if (value.type == VALUE_INTEGER)
        append_integer(json, value.integer);
    else
        json->failed |= !add_json_value(&json->arena, &json->text, value, UNIT_ANY);
}

void json_flag(Json *json, const char *key, bool value) { json_nest(json, key, value ? STR("true") : STR("false")); }

void json_rounded(Json *json, double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.4g", value);
    json_nest(json, NULL, isfinite(value) ? str(digits) : STR("null"));
}

void json_texts(Json *json, const char *key, const TextVec *texts) {
    json_open(json, key, '[');
    for (size_t i = 0; i < texts->count; i++) json_put(json, NULL, word(texts->items[i]));
    json_close(json, ']');
}

void json_nest(Json *json, const char *key, Str document) {
    begin_value(json, key);
    append(json, document);
}
