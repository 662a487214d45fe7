#include "base/mirror_paths.h"

#include <limits.h>
#include <stdio.h>

#define CACHE_NAME "/stepscope"
#define SCHEME "s3://"

enum { HASH_DIGITS = 16 };

bool cache_folder(char *folder, size_t size) {
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (base && base[0] == '/') return snprintf(folder, size, "%s" CACHE_NAME, base) < (int)size;
    return home && home[0] && snprintf(folder, size, "%s/.cache" CACHE_NAME, home) < (int)size;
}

// The length of "CACHE/HASH.mirror/" at the start of the text, or 0. A mirror's own files are hidden, and have no URI.
static size_t mirror_length(const char *text, const char *cache) {
    size_t at = strlen(cache);
    if (strncmp(text, cache, at) != 0 || text[at++] != '/' || strspn(text + at, "0123456789abcdef") != HASH_DIGITS)
        return 0;
    at += HASH_DIGITS;
    if (!str_starts(str(text + at), MIRROR_SUFFIX "/")) return 0;
    at += strlen(MIRROR_SUFFIX "/");
    return text[at] == '.' ? 0 : at;
}

// Some readers resolve links, so the cache may go by two names.
typedef struct {
    char given[PATH_MAX], real[PATH_MAX];
} CacheNames;

static bool may_hold_mirror(const char *text, CacheNames *cache) {
    return strstr(text, MIRROR_SUFFIX "/") && cache_folder(cache->given, sizeof cache->given) &&
           realpath(cache->given, cache->real);
}

static size_t either_length(const char *text, const CacheNames *cache) {
    size_t length = mirror_length(text, cache->given);
    return length ? length : mirror_length(text, cache->real);
}

bool is_mirrored(const char *path) {
    CacheNames cache;
    return may_hold_mirror(path, &cache) && either_length(path, &cache);
}

void show_uris(char *text) {
    CacheNames cache;
    if (!may_hold_mirror(text, &cache)) return;
    char *to = text;
    while (*text) {
        size_t length = either_length(text, &cache);
        if (length)
            to = mempcpy(to, SCHEME, strlen(SCHEME));
        else
            *to++ = *text;
        text += length ? length : 1;
    }
    *to = '\0';
}

char *shown_text(Arena *arena, const char *text) {
    char *copy = text_copy(arena, str(text));
    if (copy) show_uris(copy);
    return copy;
}

bool show_uris_in_all(Arena *arena, TextVec *texts) {
    for (size_t i = 0; i < texts->count; i++)
        if (strstr(texts->items[i], MIRROR_SUFFIX)) TRY(texts->items[i] = shown_text(arena, texts->items[i]));
    return true;
}
