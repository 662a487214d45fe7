// pyinstrument's JSON: a tree of frames under "root_frame". It is read in one pass, as it can be a thousand deep.
#include "base/json/tokens.h"
#include "read/python/formats.h"

// A JSON object. The first is the document, and the others are frames.
typedef struct {
    Str function, file, line;
    uint32_t parent, stack;
    int64_t time, in_children;
    bool is_closed;
} FrameObject;

typedef VEC(FrameObject) FrameObjects;

static bool recognizes(Str head) {
    static const char key[] = "\"root_frame\":";
    const char *found = str_starts(str_trim(head), "{") ? str_find(head, key) : NULL;
    return found && str_starts_any(str_trim(str_between(found + strlen(key), head.data + head.length)), "{ null");
}

static void set_member(FrameObject *node, Str key, Str value, ProfileFile *file) {
    if (str_is(key, "function")) node->function = value;
    if (str_is(key, "file_path")) node->file = value;
    if (str_is(key, "line_no")) node->line = value;
    if (str_is(key, "time")) node->time = min_i64(max_i64(parse_scaled(value, 9), 0), LONGEST_TIME);
    if (str_is(key, "start_time")) file->date = parse_scaled(value, 9);
}

// Stops at the end of the document, or where it breaks off.
static bool list_nodes(Arena *arena, ProfileFile *file, FrameObjects *nodes) {
    uint32_t open = NO_ROW;
    Str key = {0};
    for (size_t at = 0, depth = 0, length; at < file->text.length; at += length) {
        char next = file->text.data[at];
        length = 1;
        if (is_space(next) || next == ':' || next == ']') continue;
        if (next == '{') {
            depth++;
            TRY(vec_push(arena, nodes, (FrameObject){.parent = open, .stack = NO_ROW}));
            open = (uint32_t)nodes->count - 1;
        } else if (open == NO_ROW) {
            break;
        } else if (next == '}') {
            nodes->items[open].is_closed = true;
            open = nodes->items[open].parent;
            if (--depth == 0) break;
        } else if (next != ',' && next != '[') {
            Str token = str_skip(file->text, at);
            length = token.length = json_value_length(token);
            if (length == 0) break;
            if (!key.data) {
                key = json_unquoted(token);
                continue;
            }
            set_member(&nodes->items[open], key, token, file);
        }
        key = (Str){0};
    }
    return true;
}

static bool read_tree(ProfileBuilder *profiles, ProfileFile *file, Error *error) {
    FrameObjects nodes = {0};
    uint32_t profile, frame;
    TRY(list_nodes(&profiles->arena, file, &nodes) &&
        profiles_begin(profiles, "pyinstrument", "wall", STR(""), &profile));
    size_t kept = 0;
    for (size_t i = 1; i < nodes.count; i++) {
        FrameObject *node = &nodes.items[i], *parent = &nodes.items[node->parent];
        parent->in_children = add_capped(parent->in_children, node->time);
        node->stack = parent->stack;
        kept += node->is_closed;
        if (!node->function.length || str_is_any(node->function, "\"[self]\" \"[root]\"")) continue;
        TRY(profiles_json_frame(profiles, node->function, node->file, node->line, true, &frame) &&
            builder_stack(profiles->builder, parent->stack, frame, &node->stack));
    }
    // A frame that was cut off has lost callees, whose time is not its own.
    for (size_t i = 1; i < nodes.count; i++)
        if (nodes.items[i].is_closed)
            TRY(profiles_add_stack(profiles, profile, nodes.items[i].stack,
                                   nodes.items[i].time - nodes.items[i].in_children));
    if (nodes.count == 0 || !nodes.items[0].is_closed) {
        if (kept == 0) return fail(error, "it is cut short or damaged before its first frame ends");
        TRY(file->damage = text_format(&profiles->arena, "is cut short or damaged; %zu frames kept", kept));
    }
    return profiles_sum_functions(profiles);
}

const ProfileFormat pyinstrument_format = {recognizes, read_tree};
