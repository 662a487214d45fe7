#include "supervisor/yaml_nodes.h"

#include "base/input_limits.h"
#include "base/spelling.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

#define LARGEST_FILE KIB(LARGEST_RULE_FILE_KIB)

// By stdio, so that it may be a pipe.
static bool read_small_file(Arena *arena, const char *path, char **text, size_t *length, Error *error) {
    char *bytes = arena_new(arena, char, LARGEST_FILE + 1);
    FILE *file = bytes ? fopen(path, "re") : NULL;
    *text = bytes;
    *length = file ? fread(bytes, 1, LARGEST_FILE + 1, file) : 0;
    bool done = (file && !ferror(file)) || fail(error, "%s", strerror(errno));
    if (file) fclose(file);
    return done &&
           (*length <= LARGEST_FILE || fail(error, "it is larger than " THE_LIMIT(LARGEST_RULE_FILE_KIB, "KiB")));
}

// JSON writes a character beyond U+FFFF as two escapes, \uD83D\uDE00, where YAML takes only one, \U0001F600.
static Str join_surrogates(char *text, size_t length) {
    size_t kept = 0;
    for (size_t at = 0; at < length;) {
        Str rest = {text + at, length - at};
        char digits[2][5], joined[16];
        size_t taken = str_starts(rest, "\\\\") ? 2 : 1;
        bool is_pair = str_starts_any(rest, "\\ud \\uD") &&
                       sscanf(rest.data, "\\u%4[0-9a-fA-F]\\u%4[0-9a-fA-F]", digits[0], digits[1]) == 2;
        unsigned long high = is_pair ? strtoul(digits[0], NULL, 16) - 0xD800 : ULONG_MAX,
                      low = is_pair ? strtoul(digits[1], NULL, 16) - 0xDC00 : ULONG_MAX;
        Str piece = {rest.data, taken};
        if (high < 0x400 && low < 0x400) {
            piece = (Str){joined, (size_t)snprintf(joined, sizeof joined, "\\U%08lX", 0x10000 + (high << 10) + low)};
            taken = strlen("\\uD83D\\uDE00");
        }
        memmove(text + kept, piece.data, piece.length);
        kept += piece.length;
        at += taken;
    }
    return (Str){text, kept};
}

static const char *hint_for(Str text, size_t line_number, Str problem) {
    bool has_slashes = false;
    Str line = {0};
    for (size_t i = 0; i < line_number; i++) has_slashes |= str_starts(str_trim(line = str_take(&text, '\n')), "//");
    if (has_slashes) return "; a comment starts with #, not //";
    if (str_starts(line, "```")) return "; remove the Markdown fence";
    if (str_has(line, "\t") && str_has_any(problem, "tab token")) return "; indent with spaces, not tabs";
    return str_has(problem, "mapping values") ? "; put quotes around text that holds \": \"" : "";
}

static bool parsing_failed(const yaml_parser_t *parser, Str text, Error *error) {
    TRY(parser->problem);
    size_t line = parser->problem_mark.line + 1;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset && i < text.length; i++)
        line += text.data[i] == '\n';
    if (parser->error == YAML_READER_ERROR) return fail(error, "line %zu: %s; save it as UTF-8", line, parser->problem);
    const char *hint = hint_for(text, line, str(parser->problem));
    if (!parser->context) return fail(error, "line %zu: %s%s", line, parser->problem, hint);
    return fail(error, "line %zu: %s, %s from line %zu%s", line, parser->problem, parser->context,
                parser->context_mark.line + 1, hint);
}

static bool check_end(yaml_parser_t *parser, Str text, Error *error) {
    yaml_document_t next;
    if (!yaml_parser_load(parser, &next)) return parsing_failed(parser, text, error);
    const yaml_node_t *root = yaml_document_get_root_node(&next);
    bool done = node_is_null(root) || fail(error, "a second YAML document begins here; remove the --- line") ||
                fail_at(root, error);
    yaml_document_delete(&next);
    return done;
}

// libyaml's time grows with the square of the depth, so that is checked in a pass of its own. It leaves other faults.
static bool check_depth(Str text, Error *error) {
    yaml_parser_t parser;
    TRY(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.length);
    int depth = 0;
    size_t line = 0;
    for (yaml_event_t event; depth <= DEEPEST_YAML && yaml_parser_parse(&parser, &event) && event.type;
         yaml_event_delete(&event)) {
        depth += event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT;
        depth -= event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT;
        line = event.start_mark.line + 1;
    }
    bool had_memory = parser.error != YAML_MEMORY_ERROR;
    yaml_parser_delete(&parser);
    return had_memory && (depth <= DEEPEST_YAML ||
                          fail(error, "line %zu: it is nested beyond " THE_LIMIT(DEEPEST_YAML, "levels"), line));
}

bool load_yaml(Arena *arena, const char *path, yaml_document_t *document, Error *error) {
    char *bytes;
    size_t length;
    yaml_parser_t parser;
    TRY(read_small_file(arena, path, &bytes, &length, error));
    Str text = join_surrogates(bytes, length);
    TRY(check_depth(text, error) && yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)text.data, text.length);
    bool is_loaded = yaml_parser_load(&parser, document) || parsing_failed(&parser, text, error);
    bool done = is_loaded && check_end(&parser, text, error);
    if (is_loaded && !done) yaml_document_delete(document);
    yaml_parser_delete(&parser);
    return done;
}

bool fail_at(const yaml_node_t *node, Error *error) {
    char line[32];
    snprintf(line, sizeof line, "line %zu", node->start_mark.line + 1);
    return fail_within(error, line);
}

static Str scalar_of(const yaml_node_t *node) {
    return (Str){(const char *)node->data.scalar.value, node->data.scalar.length};
}

bool node_is_null(const yaml_node_t *node) {
    return !node || (node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                     (scalar_of(node).length == 0 || str_is_any(scalar_of(node), "null Null NULL ~")));
}

// As text pasted from a web page has, where a space would have meant something.
static bool has_false_space(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (str_starts(scalar_of(node), "\xC2\xA0") || str_has_any(scalar_of(node), ":\xC2\xA0 -\xC2\xA0"));
}

bool node_text(Arena *arena, const yaml_node_t *node, const char *what, const char **text, Error *error) {
    if (has_false_space(node))
        return fail(error, "it has a no-break space, which YAML does not count as a space; type a plain one") ||
               fail_at(node, error);
    if (node->type == YAML_SCALAR_NODE) return (*text = text_copy(arena, str_trim(scalar_of(node)))) != NULL;
    error_set(error, "%s should be one value; put quotes around text that starts with { or [", what);
    return fail_at(node, error);
}

bool check_choice(Arena *arena, const char *kind, const char *name, const char *choices, Error *error) {
    Spelling spelling = {name};
    for (Str rest = str(choices); rest.length;) {
        const char *choice = text_copy(arena, str_take(&rest, ' '));
        TRY(choice);
        if (spelling_matches(&spelling, choice)) return true;
    }
    return fail(error, "there is no %s '%s'%s", kind, name, did_you_mean(&spelling).text);
}

const yaml_node_t *entry_value(const YamlEntries *entries, const char *name) {
    for (size_t i = 0; i < entries->count; i++)
        if (!strcmp(entries->items[i].name, name)) return entries->items[i].value;
    return NULL;
}

bool node_entries(Arena *arena, yaml_document_t *document, const yaml_node_t *node, const char *what, const char *keys,
                  YamlEntries *entries, Error *error) {
    *entries = (YamlEntries){0};
    if (node_is_null(node)) return true;
    if (node->type != YAML_MAPPING_NODE)
        return fail(error, "%s should hold lines of `name: value`", what) || fail_at(node, error);
    if (node->data.mapping.pairs.top - node->data.mapping.pairs.start > MOST_YAML_KEYS)
        return fail(error, "%s has more than " THE_LIMIT(MOST_YAML_KEYS, "keys"), what) || fail_at(node, error);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        YamlEntry entry = {.key = yaml_document_get_node(document, pair->key),
                           .value = yaml_document_get_node(document, pair->value)};
        TRY(node_text(arena, entry.key, "a name", &entry.name, error));
        bool is_allowed = (!keys || check_choice(arena, "key", entry.name, keys, error)) &&
                          (!entry_value(entries, entry.name) || fail(error, "'%s' comes twice", entry.name));
        TRY((is_allowed || fail_at(entry.key, error)) && vec_push(arena, entries, entry));
    }
    return true;
}
