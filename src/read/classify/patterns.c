#include "read/classify/patterns.h"

// Moves `name` on past the first place that has `piece`.
static bool skip_past(Str *name, Str piece) {
    bool wants_digit = str_ends(piece, "#");
    piece.length -= wants_digit;
    for (const char *found; name->length && (found = memmem(name->data, name->length, piece.data, piece.length));) {
        Str after = str_between(found + piece.length, name->data + name->length);
        if (!wants_digit || (after.length && is_digit(after.data[0]))) {
            *name = str_skip(after, wants_digit);
            return true;
        }
        *name = str_between(found + 1, name->data + name->length);
    }
    return false;
}

static bool matches(Str name, Str glob) {
    size_t length = glob.length;
    Str head = str_take(&glob, '*');
    if (head.length == length) return str_equal(name, head);
    TRY(head.length <= name.length && str_equal((Str){name.data, head.length}, head));
    name = str_skip(name, head.length);
    while (glob.length && memchr(glob.data, '*', glob.length)) TRY(skip_past(&name, str_take(&glob, '*')));
    return glob.length <= name.length && str_equal(str_skip(name, name.length - glob.length), glob);
}

static bool matches_any(Str name, const char *globs) {
    for (Str rest = str(globs); rest.length;)
        if (matches(name, str_take(&rest, ' '))) return true;
    return false;
}

static bool fits(const NamePattern *pattern, Str name) {
    return matches_any(name, pattern->any) && (!pattern->also || matches_any(name, pattern->also)) &&
           !matches_any(name, pattern->unless);
}

uint32_t first_meaning(const NamePattern *patterns, size_t count, Str name) {
    for (size_t i = 0; i < count && name.length; i++)
        if (fits(&patterns[i], name)) return patterns[i].meaning;
    return 0;
}

uint32_t all_meanings(const NamePattern *patterns, size_t count, Str name) {
    uint32_t flags = 0;
    for (size_t i = 0; i < count && name.length; i++)
        if (fits(&patterns[i], name)) flags |= patterns[i].meaning;
    return flags;
}
