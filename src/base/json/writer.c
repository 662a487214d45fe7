#include "base/json/writer.h"

#include "base/json/tokens.h"
#include "base/numbers.h"

enum { FLUSH_BYTES = 1 << 16 };

static void append(Json *json, Str text) { json->failed |= !buffer_add(&json->arena, &json->text, text); }

static void append_quoted(Json *json, Str text) { json->failed |= !json_encode(&json->arena, &json->text, text); }

static bool follows_value(const Json *json) {
    return json->text.count && vec_last(&json->text) != '{' && vec_last(&json->text) != '[';
}

static bool breaks_lines(const Json *json) { return json->depth > 0 && json->depth <= json->line_depth; }

static void start_line(Json *json, int depth) {
    append(json, STR("\n"));
    for (int i = 0; i < depth; i++) append(json, STR("  "));
}

static void begin_value(Json *json, const char *key) {
    if (follows_value(json)) append(json, json->is_spaced && !breaks_lines(json) ? STR(", ") : STR(","));
    if (breaks_lines(json)) start_line(json, json->depth);
    if (!key) return;
    append_quoted(json, str(key));
    append(json, json->is_spaced ? STR(": ") : STR(":"));
}

void json_nest(Json *json, const char *key, Str document) {
    begin_value(json, key);
    append(json, document);
}

void json_open(Json *json, const char *key, char bracket) {
    json_nest(json, key, (Str){&bracket, 1});
    json->depth++;
}

void json_close(Json *json, char bracket) {
    if (breaks_lines(json) && follows_value(json)) start_line(json, json->depth - 1);
    json->depth--;
    append(json, (Str){&bracket, 1});
}

void json_put_text(Json *json, const char *key, Str text) {
    begin_value(json, key);
    if (text.data)
        append_quoted(json, text);
    else
        append(json, STR("null"));
}

// A timeline is mostly integers, and snprintf would be most of its time.
void json_put_integer(Json *json, const char *key, int64_t value) {
    char digits[24], *end = digits + sizeof digits, *at = end;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--at = '-';
    json_nest(json, key, value == UNKNOWN ? STR("null") : str_between(at, end));
}

void json_optional_text(Json *json, const char *key, const char *text) {
    if (text) json_put_text(json, key, str(text));
}

void json_optional_integer(Json *json, const char *key, int64_t value) {
    if (value != UNKNOWN) json_put_integer(json, key, value);
}

void json_put_number(Json *json, const char *key, const char *format, ...) {
    char digits[64];
    va_list arguments;
    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it misses the va_start above
    vsnprintf(digits, sizeof digits, format, arguments);
    va_end(arguments);
    json_nest(json, key, str(digits));
}

void json_flag(Json *json, const char *key, bool value) { json_nest(json, key, value ? STR("true") : STR("false")); }

void json_texts(Json *json, const char *key, const TextVec *texts) {
    json_open(json, key, '[');
    for (size_t i = 0; i < texts->count; i++) json_put_text(json, NULL, str(texts->items[i]));
    json_close(json, ']');
}

void json_list(Json *json, const char *key, Json *items) {
    json_open(json, key, '[');
    if (items->text.count) json_nest(json, NULL, buffer_str(&items->text));
    json_close(json, ']');
    json->failed |= items->failed;
    arena_free(&items->arena);
    *items = (Json){.is_spaced = items->is_spaced};
}

void json_merge(Json *json, Str object) {
    Str members = object.length > 2 ? str_trim((Str){object.data + 1, object.length - 2}) : STR("");
    if (members.length) json_nest(json, NULL, members);
}

Str json_finish(Json *json) {
    append(json, STR("\n"));
    return json->failed ? STR("") : buffer_str(&json->text);
}

// The last byte stays, since it says whether a comma comes next.
void json_flush(Json *json, FILE *out) {
    if (json->failed || json->text.count < FLUSH_BYTES) return;
    fwrite(json->text.items, 1, json->text.count - 1, out);
    json->text.items[0] = vec_last(&json->text);
    json->text.count = 1;
}

bool json_print(Json *json, FILE *out) {
    Str rest = json_finish(json);
    fwrite(rest.data, 1, rest.length, out);
    arena_free(&json->arena);
    return !json->failed;
}
