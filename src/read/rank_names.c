#include "read/rank_names.h"

enum { HIGHEST_RANK = 1 << 20 };

static int64_t plausible_rank(Str digits) {
    int64_t rank = parse_integer(digits);
    return rank <= HIGHEST_RANK ? rank : UNKNOWN;
}

int64_t rank_in_name(Str name) {
    const char *word = str_find_last(name, "rank"), *end = name.data + name.length;
    if (!word) word = str_find_last(name, "Rank");
    if (!word || str_has_any(name, "localrank local_rank local-rank")) return UNKNOWN;
    const char *first = word + strlen("rank");
    if (first < end && strchr("_-=. ", *first)) first++;
    const char *last = first;
    while (last < end && is_digit(*last)) last++;
    return plausible_rank(str_between(first, last));
}

int64_t number_ending_name(Str name) {
    for (const char *dot; name.length && !is_digit(name.data[name.length - 1]) && (dot = str_find_last(name, "."));)
        name = str_between(name.data, dot);
    size_t first = name.length;
    while (first && is_digit(name.data[first - 1])) first--;
    return plausible_rank(str_skip(name, first));
}
