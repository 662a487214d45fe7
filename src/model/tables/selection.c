#include "model/tables/selection.h"

static int64_t parse_count(Str text) {
    int64_t value = parse_integer(text);
    return value < 0 || value >= INT64_MAX - 1 ? UNKNOWN : value;
}

static int64_t parse_time(Str text) { return parse_scaled(text, 9); }

static bool parse_range(Str text, int64_t (*parse)(Str), Interval *range) {
    TRY(str_has(text, ":"));
    Str first = str_trim(str_take(&text, ':')), last = str_trim(text);
    *range = (Interval){first.length ? parse(first) : -INT64_MAX, last.length ? parse(last) : INT64_MAX};
    return range->start != UNKNOWN && range->end != UNKNOWN && range->start < range->end;
}

static bool parse_numbers(Str text, Interval *range) {
    if (str_has(text, ":")) return parse_range(text, parse_count, range);
    bool has_end = str_has(text, "-");
    int64_t first = parse_count(str_trim(str_take(&text, '-'))), last = has_end ? parse_count(str_trim(text)) : first;
    *range = (Interval){first, last + 1};
    return first != UNKNOWN && last >= first;
}

bool parse_ranks(Arena *arena, const char *text, Intervals *ranks, Error *error) {
    Str rest = str(text);
    do {
        Interval range;
        if (!parse_numbers(str_take(&rest, ','), &range))
            return fail(error, "'%s' is not a list of ranks, such as 0 or 0,2,4-7", text);
        TRY(intervals_add(arena, ranks, range));
    } while (rest.length);
    return intervals_normalize(arena, ranks);
}

bool parse_steps(const char *text, Interval *steps, Error *error) {
    if (!strchr(text, '-') && parse_numbers(str(text), steps)) return true;
    return fail(error, "'%s' is not a range of steps, such as 5:8 for steps 5, 6 and 7", text);
}

bool parse_seconds(const char *text, Interval *time, Error *error) {
    if (parse_range(str(text), parse_time, time)) return true;
    return fail(error, "'%s' is not a range of seconds, such as 1.5:4", text);
}
