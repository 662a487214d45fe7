#include "read/trial/index.h"

#include "base/json/tokens.h"
#include "read/trial/records.h"

static void reset(StepIndex *index) {
    index->mode = MODE_GLOBAL;
    index->mode_step = UNKNOWN;
    index->entries.count = 0;
    index->is_damaged = false;
}

static void parse_meta(Str meta, StepIndex *index) {
    Str key, value;
    for (JsonCursor cursor = json_enter(meta); json_next_member(&cursor, &key, &value);) {
        if (str_is(key, "mode_step") && parse_integer(value) >= 0) index->mode_step = parse_integer(value);
        for (TensorMode mode = MODE_TRAIN; mode < MODE_END && str_is(key, "mode"); mode++)
            if (str_is_nocase(json_unquoted(value), tensor_mode_name(mode))) index->mode = mode;
    }
}

static bool add_entry(Arena *arena, Str object, StepIndex *index) {
    Str key, value, name = {0}, shape = {0};
    int64_t offset = UNKNOWN, length = UNKNOWN;
    JsonCursor cursor = json_enter(object);
    while (json_next_member(&cursor, &key, &value)) {
        if (str_is(key, "tensorname")) name = value;
        if (str_is(key, "start_idx")) offset = parse_integer(value);
        if (str_is(key, "length")) length = parse_integer(value);
        if (str_is(key, "shape")) shape = value;
    }
    bool is_placed = offset >= 0 && length > 0;
    if (cursor.broken || name.length <= 2 || name.data[0] != '"' || !(is_placed || shape.length))
        return index->is_damaged = true;
    Buffer decoded = {0};
    if (memchr(name.data, '\\', name.length)) TRY(json_decode(arena, &decoded, name));
    return vec_push(arena, &index->entries,
                    (IndexEntry){.name = decoded.count ? buffer_str(&decoded) : json_unquoted(name),
                                 .offset = is_placed ? (uint64_t)offset : 0,
                                 .length = is_placed ? (uint64_t)length : 0,
                                 .shape = shape});
}

bool parse_step_index(Arena *arena, Str json, StepIndex *index) {
    reset(index);
    bool has_meta = false;
    Str key, value, object;
    JsonCursor members = json_enter(json = str_trim(json));
    while (json_next_member(&members, &key, &value)) {
        if (str_is(key, "meta")) has_meta = true, parse_meta(value, index);
        if (!str_is_any(key, "tensor_payload shape_payload")) continue;
        JsonCursor items = json_enter(value);
        while (json_next_item(&items, &object)) TRY(add_entry(arena, object, index));
        index->is_damaged |= items.broken;
    }
    index->is_damaged |= members.broken || !has_meta || !str_ends(json, "}");
    return true;
}

// After damage, the next record is known by the checksum of its length.
bool scan_event_file(Arena *arena, Str content, StepIndex *index) {
    reset(index);
    for (size_t at = 0; at < content.length;) {
        uint64_t length;
        TensorRecord tensor;
        if (!has_record_header(str_skip(content, at), &length) || length > content.length - at) {
            index->is_damaged = true;
            at++;
            continue;
        }
        if (parse_tensor_record((Str){content.data + at, length}, &tensor)) {
            index->is_damaged = true;
        } else {
            index->mode = tensor.mode;
            index->mode_step = tensor.mode_step;
            TRY(vec_push(arena, &index->entries, (IndexEntry){tensor.name, at, length}));
        }
        at += length;
    }
    return true;
}
