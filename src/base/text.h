// Borrowed slices of text, and a buffer to build text in.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdarg.h>

typedef struct {
    const char *data;
    size_t length;
} Str;

#define STR(literal) ((Str){literal, sizeof(literal) - 1})
// The two arguments of "%.*s".
#define STR_ARGS(text) (int)(text).length, (text).data ? (text).data : ""

static inline Str str(const char *text) { return (Str){text, text ? strlen(text) : 0}; }
static inline Str str_between(const char *start, const char *end) { return (Str){start, (size_t)(end - start)}; }
static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_space(char c) { return c == ' ' || c == '\n' || c == '\t' || c == '\r'; }

bool str_equal(Str a, Str b);
bool str_is(Str text, const char *other);
bool str_is_nocase(Str text, const char *other);
bool str_starts(Str text, const char *prefix);
bool str_ends(Str text, const char *suffix);
bool str_ends_nocase(Str text, const char *suffix);
const char *str_find(Str text, const char *part);
const char *str_find_last(Str text, const char *part);
static inline bool str_has(Str text, const char *part) { return str_find(text, part) != NULL; }
Str str_skip(Str text, size_t count);
Str str_trim(Str text);

// Takes the text before the next `separator` off the front of `rest`.
Str str_take(Str *rest, char separator);
// Takes the next run of non-blank characters off the front of `rest`.
Str str_take_word(Str *rest);

// Each `list` holds words separated by single spaces.
bool str_is_any(Str text, const char *list);
bool str_has_any(Str text, const char *list);
bool str_starts_any(Str text, const char *list);

// The length of the well-formed UTF-8 character at the start of `text`, or 0.
size_t utf8_length(Str text);
size_t utf8_encode(uint32_t code_point, char out[4]);

// U+0080 to U+009F, which terminals obey as they do escapes. Its second byte is its code.
static inline bool is_c1_control(Str text) {
    return text.length >= 2 && text.data[0] == '\xC2' && (text.data[1] & 0xE0) == 0x80;
}

static inline bool is_among(const char *text, const TextVec *texts) {
    for (size_t i = 0; i < texts->count; i++)
        if (!strcmp(texts->items[i], text)) return true;
    return false;
}

// NUL-terminated results in the arena, or NULL when memory runs out.
char *text_copy(Arena *arena, Str text);
char *text_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *text_vformat(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

typedef VEC(char) Buffer;

// Both keep a NUL after the text, outside the count.
bool buffer_add(Arena *arena, Buffer *buffer, Str text);
bool buffer_format(Arena *arena, Buffer *buffer, const char *format, ...) PRINTF_LIKE(3, 4);
static inline Str buffer_str(const Buffer *buffer) { return (Str){buffer->count ? buffer->items : "", buffer->count}; }
