#include "rules/core/patterns.h"

// Takes one pattern off the list, in POSIX's syntax.
static bool translate_next(Arena *arena, Str *rest, Buffer *pattern) {
    bool in_set = false, in_braces = false, after_repeat = false;
    pattern->count = 0;
    *rest = str_trim(*rest);
    while (rest->length && (in_set || in_braces || rest->data[0] != ',')) {
        char first = rest->data[0];
        size_t length = first == '\\' && rest->length > 1 ? 2 : !in_set && str_starts(*rest, "(?:") ? 3 : 1;
        Str piece = {rest->data, length == 3 ? 1 : length};
        if (str_is(piece, "\\d")) piece = in_set ? STR("0-9") : STR("[0-9]");
        if (in_set && str_is(piece, "\\w")) piece = STR("[:alnum:]_");
        if (!(after_repeat && first == '?')) TRY(buffer_add(arena, pattern, piece));
        after_repeat = !in_set && strchr("*+?}", first);
        in_set = first == '[' || (in_set && first != ']');
        in_braces = first == '{' || (in_braces && first != '}');
        *rest = str_skip(*rest, length);
    }
    if (rest->length) *rest = str_skip(*rest, 1);
    return true;
}

static bool compile_all(Arena *arena, Patterns *patterns, Str rest, Error *error) {
    Buffer pattern = {0};
    while (rest.length) {
        TRY(translate_next(arena, &rest, &pattern));
        if (pattern.count == 0) continue;
        if (patterns->count == MOST_PATTERNS) return fail(error, "there may be up to %d patterns", MOST_PATTERNS);
        if (str_has(buffer_str(&pattern), "(?"))
            return fail(error, "'%s' has a look-around or a flag, which POSIX's patterns lack", pattern.items);
        regex_t *compiled = &patterns->items[patterns->count];
        int code = regcomp(compiled, pattern.items, REG_EXTENDED | REG_NOSUB);
        char cause[160];
        if (code) regerror(code, compiled, cause, sizeof cause);
        if (code) return fail(error, "'%s' is no regular expression: %s", pattern.items, cause);
        patterns->count++;
    }
    return true;
}

bool patterns_compile(Patterns *patterns, const char *list, Error *error) {
    Arena arena = {0};
    patterns->count = 0;
    bool done = compile_all(&arena, patterns, str(list), error);
    arena_free(&arena);
    return done;
}

void patterns_free(Patterns *patterns) {
    while (patterns->count) regfree(&patterns->items[--patterns->count]);
}

bool patterns_match(const Patterns *patterns, const char *text) {
    for (size_t i = 0; i < patterns->count; i++)
        if (regexec(&patterns->items[i], text, 0, NULL, 0) == 0) return true;
    return false;
}
