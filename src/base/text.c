#include "base/text.h"

#include <stdio.h>
#include <strings.h>

bool str_equal(Str a, Str b) { return a.length == b.length && (a.length == 0 || !memcmp(a.data, b.data, a.length)); }

bool str_is(Str text, const char *other) { return str_equal(text, str(other)); }

bool str_is_nocase(Str text, const char *other) {
    return text.length == strlen(other) && (text.length == 0 || !strncasecmp(text.data, other, text.length));
}

static bool starts_with(Str text, Str prefix) {
    return text.length >= prefix.length && str_equal((Str){text.data, prefix.length}, prefix);
}

bool str_starts(Str text, const char *prefix) { return starts_with(text, str(prefix)); }

bool str_ends(Str text, const char *suffix) {
    size_t length = strlen(suffix);
    return text.length >= length && str_is(str_skip(text, text.length - length), suffix);
}

bool str_ends_nocase(Str text, const char *suffix) {
    size_t length = strlen(suffix);
    return text.length >= length && str_is_nocase(str_skip(text, text.length - length), suffix);
}

// Most texts are names, which are over before memmem has made its tables.
static const char *find(Str text, Str part) {
    enum { SHORT_TEXT = 1024 };
    if (part.length == 0 || text.length > SHORT_TEXT)
        return text.length ? memmem(text.data, text.length, part.data, part.length) : NULL;
    if (part.length > text.length) return NULL;
    const char *end = text.data + text.length - part.length + 1;
    for (const char *at = text.data; (at = memchr(at, part.data[0], (size_t)(end - at))); at++)
        if (at[part.length - 1] == part.data[part.length - 1] && !memcmp(at, part.data, part.length)) return at;
    return NULL;
}

const char *str_find(Str text, const char *part) { return find(text, str(part)); }

const char *str_find_last(Str text, const char *part) {
    size_t length = strlen(part);
    for (size_t end = text.length; end >= length && end > 0; end--)
        if (!memcmp(text.data + end - length, part, length)) return text.data + end - length;
    return NULL;
}

Str str_skip(Str text, size_t count) {
    if (count > text.length) count = text.length;
    return count ? (Str){text.data + count, text.length - count} : text;
}

Str str_trim(Str text) {
    while (text.length && is_space(text.data[0])) text = str_skip(text, 1);
    while (text.length && is_space(text.data[text.length - 1])) text.length--;
    return text;
}

Str str_take(Str *rest, char separator) {
    const char *found = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
    Str front = found ? str_between(rest->data, found) : *rest;
    *rest = str_skip(*rest, front.length + 1);
    return front;
}

Str str_take_word(Str *rest) {
    while (rest->length && is_space(rest->data[0])) *rest = str_skip(*rest, 1);
    Str word = {rest->data, 0};
    while (word.length < rest->length && !is_space(word.data[word.length])) word.length++;
    *rest = str_skip(*rest, word.length);
    return word;
}

static bool contains(Str text, Str part) { return find(text, part) != NULL; }

static bool matches_any(Str text, const char *list, bool (*matches)(Str, Str)) {
    for (Str rest = str(list); rest.length;)
        if (matches(text, str_take(&rest, ' '))) return true;
    return false;
}

bool str_is_any(Str text, const char *list) { return matches_any(text, list, str_equal); }
bool str_has_any(Str text, const char *list) { return matches_any(text, list, contains); }
bool str_starts_any(Str text, const char *list) { return matches_any(text, list, starts_with); }

size_t utf8_length(Str text) {
    if (text.length == 0) return 0;
    const unsigned char *bytes = (const unsigned char *)text.data;
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xC2 || bytes[0] > 0xF4) return 0;
    size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    if (length > text.length) return 0;
    uint32_t code_point = bytes[0] & (0x7Fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        code_point = code_point << 6 | (bytes[i] & 0x3Fu);
    }
    bool overlong = (length == 3 && code_point < 0x800) || (length == 4 && code_point < 0x10000);
    bool surrogate = code_point >= 0xD800 && code_point < 0xE000;
    return overlong || surrogate || code_point > 0x10FFFF ? 0 : length;
}

size_t utf8_encode(uint32_t code_point, char out[4]) {
    if (code_point < 0x80) {
        out[0] = (char)code_point;
        return 1;
    }
    size_t length = code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code_point >>= 6) out[i] = (char)(0x80 | (code_point & 0x3F));
    out[0] = (char)((0xFF00u >> length) | code_point);
    return length;
}

char *text_copy(Arena *arena, Str text) {
    char *copy = arena_new(arena, char, text.length + 1);
    if (copy && text.length) memcpy(copy, text.data, text.length);
    return copy;
}

PRINTF_LIKE(3, 0) static bool buffer_vformat(Arena *arena, Buffer *buffer, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it does not follow va_copy
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    TRY(length >= 0 && vec_reserve(arena, buffer, buffer->count + (size_t)length + 1));
    vsnprintf(buffer->items + buffer->count, (size_t)length + 1, format, arguments);
    buffer->count += (size_t)length;
    return true;
}

char *text_vformat(Arena *arena, const char *format, va_list arguments) {
    Buffer buffer = {0};
    return buffer_vformat(arena, &buffer, format, arguments) ? buffer.items : NULL;
}

char *text_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

bool buffer_add(Arena *arena, Buffer *buffer, Str text) {
    TRY(vec_reserve(arena, buffer, buffer->count + text.length + 1));
    if (text.length) memcpy(buffer->items + buffer->count, text.data, text.length);
    buffer->count += text.length;
    buffer->items[buffer->count] = '\0';
    return true;
}

bool buffer_format(Arena *arena, Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    bool done = buffer_vformat(arena, buffer, format, arguments);
    va_end(arguments);
    return done;
}
