#include "redact/command.h"

#include "base/files.h"
#include "base/numbers.h"
#include "redact/secrets.h"
#include "redact/words.h"

#include <math.h>
#include <unistd.h>

enum { LONGEST_NUMBER = 20, LONGEST_SHORT_OPTION = 3 };

typedef struct {
    Arena *arena;
    const char *folder;
    TextPolicy policy;
    Str previous;
    bool follows_secret_name;
    bool is_for_python; // the interpreter is still reading its own options
    bool has_script;
    Buffer shown;
} Filter;

static bool show(Filter *filter, Str text) { return add_redacted(filter->arena, &filter->shown, text); }
static bool hide(Filter *filter) { return buffer_add(filter->arena, &filter->shown, STR(REDACTED)); }

static bool is_boolean(Str value) {
    return str_is_any(value, "true True TRUE false False FALSE yes no on off none None null");
}

// One, or a list such as "0,1" or "[64, 64]".
static bool is_numbers(Str value) {
    if (str_starts(value, "[") && str_ends(value, "]")) value = (Str){value.data + 1, value.length - 2};
    do {
        Str number = str_trim(str_take(&value, ','));
        TRY(number.length <= LONGEST_NUMBER && !isnan(parse_real(number)));
    } while (value.length);
    return true;
}

static bool can_access(Filter *filter, Str folder, Str name, int mode) {
    const char *path = str_starts(name, "/")
                           ? text_copy(filter->arena, name)
                           : text_format(filter->arena, "%.*s/%.*s", STR_ARGS(folder), STR_ARGS(name));
    return path && access(path, mode) == 0;
}

static bool is_path(Filter *filter, Str value) {
    return (filter->folder[0] || str_starts(value, "/")) && can_access(filter, str(filter->folder), value, F_OK);
}

static bool is_version_character(char c) { return is_digit(c) || c == '.'; }

static bool is_python(Str word) {
    Str name = path_name(word), version = str_skip(name, strlen("python"));
    return str_starts(name, "python") && run_length(version, is_version_character) == version.length;
}

// What a launcher such as env, srun or uv goes on to start: a script, a module, or a program on the PATH.
static bool is_program(Filter *filter, Str word) {
    if (filter->has_script) return false;
    if (is_python(word) && !str_has(word, "/")) return true;
    if (filter->is_for_python && str_is(filter->previous, "-m")) return is_spelled_like_a_name(word);
    if (str_ends(word, ".py")) return is_spelled_like_a_name(path_name(word)) && !str_has_any(word, ": = @");
    if (str_starts(filter->previous, "-") && !str_has(filter->previous, "=")) return false;
    for (Str folders = str(getenv("PATH")); folders.length;)
        if (can_access(filter, str_take(&folders, ':'), word, X_OK)) return true;
    return false;
}

static bool is_allowed(Filter *filter, Str value) {
    return filter->policy == TEXT_KEPT || !value.length || is_boolean(value) || is_numbers(value) ||
           is_path(filter, value);
}

// After one dash may come a long name, as in "-batch_size", or a letter with its value, as in "-pSECRET".
static bool is_long_name(Str name) {
    if (name.length <= LONGEST_SHORT_OPTION && run_length(name, is_letter) == name.length) return true;
    while (name.length) {
        Str word = {name.data, run_length(name, is_alphanumeric)};
        TRY(is_common_word(word));
        name = str_skip(name, word.length + 1);
    }
    return true;
}

static bool is_prefix_character(char c) { return c == '-' || c == '+' || c == '~'; }

// "--name", "-n", or before an equals sign also a variable's name or Hydra's "+a.b".
static bool is_name(Str name) {
    Str bare = str_skip(name, run_length(name, is_prefix_character));
    if (!bare.length) return name.length > 0;
    bool has_one_dash = name.length == bare.length + 1 && name.data[0] == '-';
    return is_spelled_like_a_name(bare) && (!has_one_dash || is_long_name(bare));
}

static bool is_secret_name(Str name) { return !str_has(name, " ") && !str_has(name, "/") && names_a_secret(name); }

static bool filter_word(Filter *filter, Str word) {
    Str value = word, name = str_take(&value, '=');
    bool is_option = str_starts(word, "-") && !is_numbers(word), has_value = name.length < word.length;
    bool is_kept = filter->policy == TEXT_KEPT;
    if (filter->follows_secret_name) {
        // An option may take several values, and one of them may start with a dash.
        if (!is_option || !is_name(name)) return hide(filter);
        filter->follows_secret_name = false;
    }
    // Base64 ends in equals signs.
    bool is_setting = has_value && (is_option || (value.length && value.data[0] != '='));
    if (is_setting && (is_kept ? is_secret_name(name) : is_name(name)))
        return show(filter, name) && buffer_add(filter->arena, &filter->shown, STR("=")) &&
               (!is_secret_name(name) && is_allowed(filter, value) ? show(filter, value) : hide(filter));
    filter->follows_secret_name = !has_value && is_secret_name(word) && (is_option || !is_path(filter, word));
    if (is_allowed(filter, word) || (is_option ? is_name(word) : is_program(filter, word))) return show(filter, word);
    if (!is_option || !is_letter(word.data[1])) return hide(filter);
    Str attached = str_skip(word, 2);
    return show(filter, (Str){word.data, 2}) && (is_allowed(filter, attached) ? show(filter, attached) : hide(filter));
}

static bool add_quoted(Arena *arena, Buffer *line, Str word) {
    bool is_plain = word.length > 0;
    for (size_t i = 0; i < word.length; i++) is_plain &= !strchr(" \t\n'\"\\$`&|;<>(){}[]#!?", word.data[i]);
    TRY(buffer_add(arena, line, str(line->count ? " " : "")));
    if (is_plain) return buffer_add(arena, line, word);
    TRY(buffer_add(arena, line, STR("'")));
    for (size_t i = 0; i < word.length; i++)
        TRY(buffer_add(arena, line, word.data[i] == '\'' ? STR("'\\''") : (Str){word.data + i, 1}));
    return buffer_add(arena, line, STR("'"));
}

bool add_command(Arena *arena, Buffer *line, const char *const *words, const char *folder, TextPolicy policy) {
    Filter filter = {.arena = arena, .folder = folder, .policy = policy};
    for (size_t i = 0; words[i]; i++) {
        Str word = str(words[i]);
        filter.shown.count = 0;
        TRY((i == 0 ? show(&filter, word) : filter_word(&filter, word)) &&
            add_quoted(arena, line, buffer_str(&filter.shown)));
        bool is_pythons_option = filter.is_for_python && str_starts(word, "-") && !str_is(word, "-c");
        filter.is_for_python = is_python(word) || is_pythons_option;
        filter.has_script |= str_ends(word, ".py");
        filter.previous = word;
    }
    return true;
}

// Undoes add_quoted.
static const char *take_quoted(Arena *arena, Str *line) {
    Buffer word = {0};
    bool is_quoted = false;
    for (; line->length && (is_quoted || line->data[0] != ' '); *line = str_skip(*line, 1)) {
        bool is_escape = !is_quoted && str_starts(*line, "\\'");
        if (is_escape) *line = str_skip(*line, 1);
        if (!is_escape && line->data[0] == '\'')
            is_quoted = !is_quoted;
        else if (!buffer_add(arena, &word, (Str){line->data, 1}))
            return NULL;
    }
    *line = str_skip(*line, 1);
    return buffer_str(&word).data;
}

bool add_stored_command(Arena *arena, Buffer *line, Str stored, const char *folder) {
    TextVec words = {0};
    while (stored.length) {
        const char *word = take_quoted(arena, &stored);
        TRY(word && vec_push(arena, &words, word));
    }
    return vec_push(arena, &words, NULL) && add_command(arena, line, words.items, folder, TEXT_FILTERED);
}
