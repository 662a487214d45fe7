// The two formats of MLflow's file store: meta.yaml, and a metric's lines.
#include "base/input_limits.h"
#include "read/mlflow/store.h"

#include <yaml.h>

static const char **place_of(Meta *meta, Str key) {
    if (str_is(key, "name")) return &meta->name;
    if (str_is_any(key, "run_id run_uuid")) return &meta->run_id;
    if (str_is(key, "run_name")) return &meta->run_name;
    if (str_is(key, "experiment_id")) return &meta->experiment_id;
    if (str_is(key, "artifact_uri")) return &meta->artifact_uri;
    if (str_is(key, "status")) return &meta->status;
    return str_is(key, "lifecycle_stage") ? &meta->stage : NULL;
}

typedef struct {
    int depth;
    bool awaits_value;
    const char **place;
} YamlCursor;

static bool take_event(Arena *arena, const yaml_event_t *event, YamlCursor *walk, Meta *meta) {
    yaml_event_type_t type = event->type;
    if (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT) return walk->depth--, true;
    bool is_top = walk->depth == 1, is_value = walk->awaits_value;
    walk->depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
    if (!is_top) return true;
    walk->awaits_value = !is_value;
    if (type != YAML_SCALAR_EVENT) return walk->place = NULL, true;
    Str text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    if (!is_value) walk->place = place_of(meta, text);
    bool is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && (!text.length || str_is_any(text, "null ~"));
    return !is_value || !walk->place || is_null || (*walk->place = text_copy(arena, text));
}

static bool walk_events(Arena *arena, yaml_parser_t *parser, Meta *meta, Error *error) {
    for (YamlCursor walk = {0}; walk.depth <= DEEPEST_YAML;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return parser->problem && fail(error, "line %zu: %s", parser->problem_mark.line + 1, parser->problem);
        bool is_last = event.type == YAML_STREAM_END_EVENT || event.type == YAML_DOCUMENT_END_EVENT;
        bool done = is_last || take_event(arena, &event, &walk, meta);
        yaml_event_delete(&event);
        if (is_last || !done) return done;
    }
    return fail(error, "it is nested beyond " THE_LIMIT(DEEPEST_YAML, "levels"));
}

bool parse_meta(Arena *arena, Str text, Meta *meta, Error *error) {
    *meta = (Meta){0};
    yaml_parser_t parser;
    TRY(yaml_parser_initialize(&parser));
    yaml_parser_set_input_string(&parser, (const unsigned char *)(text.data ? text.data : ""), text.length);
    bool done = walk_events(arena, &parser, meta, error);
    yaml_parser_delete(&parser);
    return done && (meta->run_id || meta->experiment_id || fail(error, "it names no run and no experiment"));
}

bool parse_metric_lines(Arena *arena, Str text, Data *data, size_t *damaged_lines) {
    *damaged_lines = 0;
    while (text.length) {
        bool is_ended = memchr(text.data, '\n', text.length) != NULL;
        Str line = str_take(&text, '\n');
        Str time = str_take_word(&line), value = str_take_word(&line), step = str_take_word(&line);
        if (!time.length) continue;
        Datum datum = {parse_integer(time), step.length ? parse_integer(step) : 0, parse_real(value)};
        bool is_number = !isnan(datum.value) || str_is_any(value, "nan inf -inf");
        // Old lines have no step, but in one that is still being written the value may lack digits.
        bool is_whole = is_number && datum.step != UNKNOWN && (is_ended || step.length);
        if (is_whole && datum.time >= 0 && datum.time < LATEST_TICK)
            TRY(vec_push(arena, data, datum));
        else
            ++*damaged_lines;
    }
    return true;
}
