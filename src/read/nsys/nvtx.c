// NVTX ranges and marks. PyTorch's emit_nvtx and DLProf pack an operator's details into the text.
#include "base/json/tokens.h"
#include "model/args.h"
#include "read/classify/arg_keys.h"
#include "read/nsys/import.h"

#include <ctype.h>

#define DLPROF_SETTINGS "{\"model_config\":"

enum { TYPE = COMMON_COLUMNS, TEXT, TEXT_ID };
enum { MARK = 34, PUSHED_RANGE = 59, STARTED_RANGE = 60, IMPORTED_PUSHED_RANGE = 70, IMPORTED_STARTED_RANGE = 71 };

// "aten::mm, seq = 3, op_id = 41, sizes = [[2, 3], [3, 4]], input_op_ids = [(7,0), (8,0)]"
typedef struct {
    Str name, sizes;
    int64_t sequence, id;
} NvtxOperator;

static Str from(Str text, const char *start) { return str_between(start, text.data + text.length); }

// What follows `key`, whose start also ends the name. Empty when there is no such key.
static Str take_field(Str text, const char *key, Str *name) {
    const char *at = str_find(text, key);
    if (!at) return STR("");
    name->length = min_size(name->length, (size_t)(at - text.data));
    return from(text, at + strlen(key));
}

static int64_t leading_number(Str text) { return parse_integer(str_take(&text, ',')); }

static NvtxOperator parse_emitted(Str text) {
    NvtxOperator emitted = {.name = text, .sequence = UNKNOWN, .id = UNKNOWN};
    if (!str_has(text, " = ")) return emitted;
    emitted.sequence = max_i64(leading_number(take_field(text, ", seq = ", &emitted.name)),
                               leading_number(take_field(text, ", stashed seq = ", &emitted.name)));
    emitted.id = leading_number(take_field(text, ", op_id = ", &emitted.name));
    take_field(text, ", input_op_ids = ", &emitted.name);
    Str sizes = take_field(text, ", sizes = ", &emitted.name);
    if (str_starts(sizes, "[")) emitted.sizes = (Str){sizes.data, json_value_length(sizes)};
    return emitted;
}

// emit_nvtx writes record_function's ranges as it does operators, but those have no sequence number or namespace.
static bool is_operator(const NvtxOperator *emitted) {
    if (emitted->sequence != UNKNOWN || str_starts_any(emitted->name, "aten:: autograd:: torch::autograd::"))
        return true;
    return emitted->id != UNKNOWN && str_has(emitted->name, "::") && !isupper((unsigned char)emitted->name.data[0]);
}

// Writes the integers of a Python tuple or of nested lists as JSON, whatever else the text holds.
static bool add_sizes(NsysImport *import, Str list, size_t depth) {
    TRY(buffer_add(import->arena, &import->args, STR("[")));
    Str item;
    const char *separator = "";
    for (JsonCursor cursor = json_enter(list); json_next_item(&cursor, &item); separator = ", ") {
        TRY(buffer_add(import->arena, &import->args, str(separator)));
        TRY(str_starts(item, "[") && depth < 3
                ? add_sizes(import, item, depth + 1)
                : buffer_add(import->arena, &import->args, json_is_number(item) ? item : STR("null")));
    }
    return buffer_add(import->arena, &import->args, STR("]"));
}

static bool label_emitted(NsysImport *import, const NvtxOperator *emitted, Str key, uint32_t *label) {
    TRY(buffer_add(import->arena, &import->name, emitted->name));
    if (emitted->sequence != UNKNOWN)
        TRY(buffer_format(import->arena, &import->args, ",\"" ARG_KEY_AUTOGRAD_ID "\":%c", JSON_HOLE));
    if (emitted->sizes.length)
        TRY(buffer_add(import->arena, &import->args, STR(",\"" ARG_KEY_SHAPES "\":")) &&
            add_sizes(import, emitted->sizes, 0));
    return import_label(import, key, is_operator(emitted) ? "cpu_op" : "user_annotation", label);
}

// The text of a string in a Python literal, which is searched and never evaluated.
static Str literal_string(Str literal, const char *key) {
    const char *at = str_find(literal, key);
    Str rest = at ? from(literal, at + strlen(key)) : STR("");
    return str_take(&rest, '\'');
}

// {'mod': 'torch', 'op': 'relu', 'args': [{'name': '', 'type': 'tensor', 'shape': (32, 16), 'dtype': 'float32'}]}
static bool label_dlprof_call(NsysImport *import, Str text, uint32_t *label) {
    static const char shape_key[] = "'shape': (";
    Arena *arena = import->arena;
    TRY(buffer_format(arena, &import->name, "%.*s.%.*s", STR_ARGS(literal_string(text, "'mod': '")),
                      STR_ARGS(literal_string(text, "'op': '"))));
    Str rest = text;
    for (const char *at; (at = str_find(rest, shape_key));) {
        rest = from(rest, at + strlen(shape_key));
        TRY(buffer_add(arena, &import->args, import->args.count ? STR(", [") : STR(",\"" ARG_KEY_SHAPES "\":[[")));
        const char *separator = "";
        for (Str sizes = str_take(&rest, ')'); sizes.length; separator = ", ") {
            Str size = str_trim(str_take(&sizes, ','));
            if (json_is_number(size)) TRY(buffer_format(arena, &import->args, "%s%.*s", separator, STR_ARGS(size)));
        }
        TRY(buffer_add(arena, &import->args, STR("]")));
    }
    return (!import->args.count || buffer_add(arena, &import->args, STR("]"))) &&
           import_label(import, text, "cpu_op", label);
}

// {'traceMarker': ['train.py:42', 'model.py:26'], 'funcStack': '/<module>/Net::forward/relu(2)'} surrounds a call and
// says where it was made, outermost frame first. Its two lists do not line up, so the frames' functions are unknown.
static bool label_dlprof_place(NsysImport *import, Str text, uint32_t *label) {
    Buffer *frames = &import->key;
    frames->count = 0;
    Str rest = text, list = str_take(&rest, ']');
    for (const char *end; (end = str_find_last(list, "'"));) {
        const char *start = str_find_last(str_between(list.data, end), "'");
        Str place = start ? str_between(start + 1, end) : STR("");
        const char *colon = str_find_last(place, ":");
        if (!colon) break;
        TRY(buffer_format(import->arena, frames, "%.*s(%.*s): <unknown>;", STR_ARGS(str_between(place.data, colon)),
                          STR_ARGS(from(place, colon + 1))));
        list = str_between(list.data, start);
    }
    return buffer_add(import->arena, &import->name, STR("traceMarker")) &&
           buffer_add(import->arena, &import->args, STR(",\"Call stack\":")) &&
           json_encode(import->arena, &import->args, buffer_str(frames)) && import_label(import, text, "dlprof", label);
}

static bool label_dlprof(NsysImport *import, Str text, uint32_t *label) {
    if ((*label = import_known_label(import, text)) != NO_ROW) return true;
    import_start_label(import);
    if (str_starts(text, DLPROF_SETTINGS))
        return buffer_add(import->arena, &import->name, STR("model_config")) &&
               import_label(import, text, "dlprof", label);
    return str_starts(text, "{'mod'") ? label_dlprof_call(import, text, label)
                                      : label_dlprof_place(import, text, label);
}

static bool label_range(NsysImport *import, const NvtxOperator *emitted, uint32_t *label) {
    char traits[] = {'\n', (char)is_operator(emitted), (char)(emitted->sequence != UNKNOWN)};
    Buffer *key = &import->key;
    key->count = 0;
    TRY(buffer_add(import->arena, key, emitted->name) && buffer_add(import->arena, key, KEY_OF(traits)) &&
        buffer_add(import->arena, key, emitted->sizes));
    if ((*label = import_known_label(import, buffer_str(key))) != NO_ROW) return true;
    import_start_label(import);
    return label_emitted(import, emitted, buffer_str(key), label);
}

static bool add_instant(NsysImport *import, DatabaseRow *row, Str text, uint32_t track) {
    Capture *capture = import->builder->capture;
    Instant instant = {.time = row_integer(row, COLUMN_START), .track = track};
    return instant.time <= -LONGEST_TIME || instant.time >= LATEST_TIME ||
           (label_range(import, &(NvtxOperator){.name = text, .sequence = UNKNOWN, .id = UNKNOWN}, &instant.label) &&
            vec_push(&capture->arena, &capture->instants, instant));
}

static bool take_event(void *context, DatabaseRow *row) {
    NsysImport *import = context;
    int64_t type = row_integer(row, TYPE);
    bool is_range = type == PUSHED_RANGE || type == STARTED_RANGE || type == IMPORTED_PUSHED_RANGE ||
                    type == IMPORTED_STARTED_RANGE || type == UNKNOWN;
    if (!is_range && type != MARK) return true;
    Str text = row_text(row, TEXT);
    if (!text.length) text = import_string(import, row_integer(row, TEXT_ID));
    if (!text.length) text = STR("(unnamed)");
    SpanRow span = {.correlation = UNKNOWN};
    TRY(import_thread_track(import, row_integer(row, COLUMN_OWNER), &span.track));
    // Of a range that was never closed, only the start is known.
    if (type == MARK || row_integer(row, COLUMN_END) == UNKNOWN) return add_instant(import, row, text, span.track);
    if (!import_has_times(import, row)) return true;
    if (str_starts_any(text, "{'mod': {'traceMarker': " DLPROF_SETTINGS))
        return label_dlprof(import, text, &span.label) && import_span(import, row, span, UNKNOWN);
    NvtxOperator emitted = parse_emitted(text);
    span.correlation = emitted.id;
    return label_range(import, &emitted, &span.label) && import_span(import, row, span, emitted.sequence);
}

bool import_nvtx(NsysImport *import) {
    TableScan scan = {"NVTX_EVENTS", "globalTid start end rangeId eventType text textId", import->process, take_event};
    return database_scan(import->database, scan, import);
}
