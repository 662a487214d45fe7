// Folded stacks, as `py-spy record --format raw` writes them: "outer (a.py:3);inner (b.py:7) 12".
#include "read/python/formats.h"

// UNKNOWN when the line does not end in a count.
static int64_t split_line(Str line, Str *frames) {
    if (str_ends(line, "\r")) line.length--;
    const char *space = str_find_last(line, " ");
    if (!space) return UNKNOWN;
    *frames = str_between(line.data, space);
    int64_t count = parse_integer(str_between(space + 1, line.data + line.length));
    return count < 0 ? UNKNOWN : count;
}

// Other profilers give bare names. Source code, and tables with semicolons, have blanks or start with a digit.
static bool looks_like_stack(Str frames) {
    if (str_ends(frames, ")") && str_has(frames, " (") && str_has_any(frames, ".py (<")) return true;
    return str_has(frames, ";") && !str_has(frames, " ") && !str_has_any(frames, "\033 { = \" ;;") &&
           !is_digit(frames.data[0]) && !str_ends(frames, ";");
}

// Many a log has lines that end in a number, so most must also look like stacks.
static bool recognizes(Str head) {
    size_t lines = 0, stacks = 0;
    while (head.length) {
        Str line = str_take(&head, '\n'), frames = {0};
        if (str_trim(line).length == 0 || str_starts(line, " ")) continue;
        bool has_count = split_line(line, &frames) != UNKNOWN;
        if (!has_count && head.length == 0 && lines > 0) break;
        lines++;
        stacks += has_count && looks_like_stack(frames);
    }
    return 2 * stacks > lines;
}

// "function (file:line)" or "function (file)". The file's name may hold brackets too.
static bool add_frame(ProfileBuilder *profiles, Str text, uint32_t *stack) {
    const char *open = str_ends(text, ")") ? str_find(text, " (") : NULL;
    Str file = open ? str_between(open + 2, text.data + text.length - 1) : STR("");
    const char *colon = str_find_last(file, ":");
    int64_t line = colon ? parse_integer(str_between(colon + 1, file.data + file.length)) : UNKNOWN;
    if (line != UNKNOWN) file = str_between(file.data, colon);
    uint32_t frame;
    return profiles_frame(profiles, open ? str_between(text.data, open) : text, file, line, false, &frame) &&
           builder_stack(profiles->builder, *stack, frame, stack);
}

// With --subprocesses or --threads, a stack starts with its processes and its thread. A command may hold semicolons.
static Str take_thread(Str *frames) {
    Str thread = {frames->data, 0};
    for (bool is_process;
         (is_process = str_starts(*frames, "process ") && frames->length > 8 && is_digit(frames->data[8])) ||
         str_starts(*frames, "thread (");) {
        const char *end = is_process ? str_find(*frames, "\";") : NULL;
        if (end) *frames = str_between(end, frames->data + frames->length);
        Str last = str_take(frames, ';');
        thread = str_between(thread.data, last.data + last.length);
    }
    return thread;
}

static bool read_stacks(ProfileBuilder *profiles, ProfileFile *file, Error *error) {
    (void)error;
    Interner threads = {0};
    uint32_t first = (uint32_t)profiles->builder->capture->profiles.count;
    size_t skipped = 0;
    for (Str rest = file->text; rest.length;) {
        Str line = str_take(&rest, '\n'), frames = {0};
        int64_t count = split_line(line, &frames);
        skipped += count == UNKNOWN && str_trim(line).length;
        if (count == UNKNOWN || frames.length == 0) continue;
        Str thread = take_thread(&frames);
        uint32_t known = (uint32_t)interner_count(&threads), number, profile, stack = NO_ROW;
        TRY(intern(&profiles->arena, &threads, thread, &number) &&
            (number < known || profiles_begin(profiles, "folded", NULL, thread, &profile)));
        while (frames.length) TRY(add_frame(profiles, str_take(&frames, ';'), &stack));
        TRY(profiles_add_stack(profiles, first + number, stack, bounded_ns((double)count * ASSUMED_SAMPLE_NS)));
    }
    if (skipped)
        TRY(file->damage = text_format(&profiles->arena, "has %zu line%s with no count; skipped", skipped,
                                       skipped == 1 ? "" : "s"));
    return builder_note(profiles->builder, ASSUMED_RATE_WARNING) && profiles_sum_functions(profiles);
}

const ProfileFormat folded_format = {recognizes, read_stacks};
