#include "redact/secrets.h"

#include "base/numbers.h"
#include "redact/words.h"

enum { SHORTEST_BARE_KEY = 32, SHORTEST_PREFIXED_KEY = 16 };

static bool is_quoting(char c) { return is_quote(c) || c == '\\'; }
static bool is_unquoted(char c) { return !is_space(c) && !is_quote(c); }

// Whole words and endings, so that "max_tokens", "tokenizer" and "keypoints" stay.
static bool is_secret_word(Str word) {
    char letters[64];
    Str lower = {letters, min_size(word.length, sizeof letters)};
    for (size_t i = 0; i < lower.length; i++) letters[i] = (char)(word.data[i] | (is_upper(word.data[i]) ? 0x20 : 0));
    while (lower.length && is_digit(letters[lower.length - 1])) lower.length--;
    return str_has_any(lower, "secret passw passphrase credential authorization cookie signature webhook") ||
           str_ends(lower, "token") || str_ends(lower, "key") || str_ends(lower, "keys") || str_ends(lower, "pwd") ||
           (str_ends(lower, "pass") && !str_ends(lower, "bypass")) ||
           str_is_any(lower, "auth oauth pw pat otp passcode pincode jwt sas sig dsn bearer cred creds");
}

bool names_a_secret(Str name) {
    if (str_ends(name, "Error")) return false;
    // As a last word only, for "pin_memory".
    Str last = name;
    for (size_t i = 0; i < name.length; i++)
        if (!is_alphanumeric(name.data[i])) last = str_skip(name, i + 1);
    if (str_is_nocase(last, "pin")) return true;
    for (size_t start = 0, end = 1; end <= name.length; end++) {
        bool ends_word = end == name.length || !is_alphanumeric(name.data[end]) ||
                         !is_alphanumeric(name.data[end - 1]) ||
                         (is_lower(name.data[end - 1]) && is_upper(name.data[end]));
        if (ends_word && is_secret_word((Str){name.data + start, end - start})) return true;
        if (ends_word) start = end;
    }
    return false;
}

// The keys of well-known services, and any long run of mixed letters and digits.
static bool looks_like_a_key(Str word) {
    size_t longest = 0;
    for (Str rest = word; rest.length;) {
        size_t length = run_length(rest, is_alphanumeric), digits = 0;
        for (size_t i = 0; i < length; i++) digits += is_digit(rest.data[i]);
        if (length >= SHORTEST_BARE_KEY && digits > 0 && digits < length) return true;
        if (length > longest) longest = length;
        rest = str_skip(rest, length + 1);
    }
    return word.length >= SHORTEST_PREFIXED_KEY && longest >= SHORTEST_PREFIXED_KEY * 3 / 4 &&
           str_starts_any(word, "hf_ sk- ghp_ gho_ ghs_ ghu_ github_pat_ glpat- xoxb- xoxp- AKIA ASIA AIza eyJ dapi");
}

typedef struct {
    Arena *arena;
    Buffer *out;
    Str rest;
    bool is_code;
} SecretScan;

static bool keep(SecretScan *scan, size_t length) {
    Str kept = {scan->rest.data, length};
    scan->rest = str_skip(scan->rest, length);
    return buffer_add(scan->arena, scan->out, kept);
}

static bool hide(SecretScan *scan, size_t length) {
    scan->rest = str_skip(scan->rest, length);
    return length == 0 || buffer_add(scan->arena, scan->out, STR(REDACTED));
}

static bool names_a_scheme(Str word) {
    return str_is_nocase(word, "bearer") || str_is_nocase(word, "basic") || str_is_nocase(word, "token");
}

// A quoted value runs to its closing quote, a list to its bracket, and any other to the next space.
static bool hide_value(SecretScan *scan) {
    TRY(keep(scan, run_length(scan->rest, is_blank)));
    if (str_starts_any(scan->rest, "b' b\" f' f\" r' r\" u' u\"")) TRY(keep(scan, 1));
    size_t opening = run_length(scan->rest, is_quoting), length = 0;
    if (opening == 0 || !is_quote(scan->rest.data[opening - 1])) {
        bool is_number = scan->rest.length && is_digit(scan->rest.data[0]);
        if (scan->is_code) return !is_number || hide(scan, run_length(scan->rest, is_name_character));
        const char *list_end = str_starts(scan->rest, "[") ? str_find(scan->rest, "]") : NULL;
        if (list_end) return keep(scan, 1) && hide(scan, (size_t)(list_end - scan->rest.data));
        Str word = {scan->rest.data, run_length(scan->rest, is_not_space)};
        if (names_a_scheme(word)) TRY(hide(scan, word.length) && keep(scan, run_length(scan->rest, is_blank)));
        return hide(scan, run_length(scan->rest, is_not_space));
    }
    char quote = scan->rest.data[opening - 1];
    bool is_empty = opening == 2 && scan->rest.data[0] == quote;
    TRY(keep(scan, opening));
    if (is_empty) return true;
    while (length < scan->rest.length && scan->rest.data[length] != quote)
        length += scan->rest.data[length] == '\\' ? 2 : 1;
    return hide(scan, min_size(length, scan->rest.length));
}

// After a secret's name: `=x`, `: x`, `": "x"`, or for an option just ` x`, or `", "x"` in a list of arguments.
static bool hide_assignment(SecretScan *scan, Str name) {
    size_t gap = run_length(scan->rest, is_quoting);
    if (gap && str_starts(name, "-") && str_starts(str_skip(scan->rest, gap), ","))
        return keep(scan, gap + 1) && hide_value(scan);
    if (str_starts(str_skip(scan->rest, gap), "]")) gap++;
    gap += run_length(str_skip(scan->rest, gap), is_blank);
    Str after = str_skip(scan->rest, gap);
    if (scan->is_code && (str_starts(after, ": str =") || str_starts(after, ": int ="))) gap += strlen(": str ");
    if (str_starts(after, "==")) gap++;
    if (str_starts_any(str_skip(scan->rest, gap), "= :")) return keep(scan, gap + 1) && hide_value(scan);
    bool takes_next_word = str_starts(name, "-") || str_is_nocase(name, "bearer");
    return !takes_next_word || run_length(scan->rest, is_blank) == 0 || hide_value(scan);
}

// A password may hold any character, so all up to the last "@" goes. Signed URLs keep their secret in the query,
// and webhooks in the path.
static bool hide_in_url(SecretScan *scan) {
    TRY(keep(scan, strlen("://")));
    const char *at = str_find_last((Str){scan->rest.data, run_length(scan->rest, is_unquoted)}, "@");
    if (at) TRY(hide(scan, (size_t)(at - scan->rest.data)));
    Str url = {scan->rest.data, run_length(scan->rest, is_unquoted)}, query = url, place = str_take(&query, '?');
    Str path = url, host = str_take(&path, '/');
    if (path.length && host.length < place.length && (str_starts(host, "hooks.") || str_has(place, "webhook")))
        return keep(scan, host.length + 1) && hide(scan, path.length);
    while (scan->rest.data < place.data + place.length && scan->rest.length) {
        Str word = {scan->rest.data, run_length(scan->rest, is_name_character)};
        TRY(looks_like_a_key(word) ? hide(scan, word.length) : keep(scan, word.length ? word.length : 1));
    }
    return place.length == url.length || (keep(scan, 1) && hide(scan, query.length));
}

static bool redact(SecretScan scan) {
    while (scan.rest.length) {
        Str word = {scan.rest.data, run_length(scan.rest, is_name_character)};
        if (str_starts(scan.rest, "://"))
            TRY(hide_in_url(&scan));
        else if (word.length == 0)
            TRY(keep(&scan, 1));
        else if (looks_like_a_key(word))
            TRY(hide(&scan, word.length));
        else
            TRY(keep(&scan, word.length) && (!names_a_secret(word) || hide_assignment(&scan, word)));
    }
    return true;
}

bool add_redacted(Arena *arena, Buffer *out, Str text) { return redact((SecretScan){arena, out, text}); }

bool add_redacted_code(Arena *arena, Buffer *out, Str line) {
    return redact((SecretScan){arena, out, line, .is_code = true});
}
