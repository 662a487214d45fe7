// cProfile's files: {(file, line, function): (primitive calls, calls, self seconds, total seconds, callers)}.
#include "read/python/formats.h"
#include "read/python/marshal.h"

static bool recognizes(Str head) {
    if (head.length == 2) return (head.data[0] & 0x7F) == '{' && head.data[1] == '0';
    return head.length > 3 && (head.data[0] & 0x7F) == '{' && ((head.data[1] & 0x7F) | 1) == ')' && head.data[2] == 3;
}

static bool is_function(const MarshalValue *key) {
    return key->type == MARSHAL_TUPLE && key->count == 3 && key->items[0].type == MARSHAL_TEXT &&
           key->items[1].type == MARSHAL_INTEGER && key->items[2].type == MARSHAL_TEXT;
}

static bool has_figures(const MarshalValue *entry, size_t count) {
    TRY(entry->type == MARSHAL_TUPLE && entry->count == count);
    for (size_t i = 0; i < 4; i++)
        TRY(entry->items[i].type == MARSHAL_INTEGER || (i >= 2 && entry->items[i].type == MARSHAL_REAL));
    return entry->items[0].integer >= 0 && entry->items[1].integer >= 0;
}

static int64_t nanoseconds(const MarshalValue *seconds) {
    return bounded_ns(1e9 * (seconds->type == MARSHAL_REAL ? seconds->real : (double)seconds->integer));
}

static bool add_frame(ProfileBuilder *profiles, const MarshalValue *key, uint32_t *frame) {
    Str file = key->items[0].text;
    return profiles_frame(profiles, key->items[2].text, str_is(file, "~") ? STR("") : file, key->items[1].integer, true,
                          frame);
}

static bool add_function(ProfileBuilder *profiles, uint32_t profile, const MarshalValue *key,
                         const MarshalValue *figures) {
    Capture *capture = profiles->builder->capture;
    ProfileCall own = {.profile = profile,
                       .caller = NO_ROW,
                       .primitive_calls = figures[0].integer,
                       .calls = figures[1].integer,
                       .self = nanoseconds(&figures[2]),
                       .total = nanoseconds(&figures[3])};
    TRY(add_frame(profiles, key, &own.frame) && vec_push(&capture->arena, &capture->profile_calls, own));
    const MarshalValue *callers = &figures[4];
    for (size_t i = 0; i < callers->count; i += 2) {
        const MarshalValue *entry = &callers->items[i + 1];
        // The pure Python `profile` module gives a caller only a count.
        if (!is_function(&callers->items[i]) || !has_figures(entry, 4)) continue;
        // A caller's two counts come in the other order.
        ProfileCall call = {.profile = profile,
                            .frame = own.frame,
                            .calls = entry->items[0].integer,
                            .primitive_calls = entry->items[1].integer,
                            .self = nanoseconds(&entry->items[2]),
                            .total = nanoseconds(&entry->items[3])};
        TRY(add_frame(profiles, &callers->items[i], &call.caller) &&
            vec_push(&capture->arena, &capture->profile_calls, call));
    }
    return true;
}

static bool read_pstats(ProfileBuilder *profiles, ProfileFile *file, Error *error) {
    Unmarshaller reader = {.arena = &profiles->arena, .rest = file->text};
    size_t first = profiles->builder->capture->profile_calls.count, kept = 0;
    uint32_t profile;
    // The file does not say which timer was used.
    TRY(marshal_enter_dict(&reader) && profiles_begin(profiles, "cprofile", NULL, STR(""), &profile));
    for (MarshalValue key, entry;; kept++) {
        size_t offset = file->text.length - reader.rest.length;
        bool is_sound = marshal_next(&reader, &key);
        if (is_sound && key.type == MARSHAL_END) break;
        if (is_sound && is_function(&key) && marshal_next(&reader, &entry) && has_figures(&entry, 5) &&
            entry.items[4].type == MARSHAL_DICT) {
            TRY(add_function(profiles, profile, &key, entry.items));
            continue;
        }
        TRY(!reader.lacks_memory);
        if (kept == 0) return fail(error, "it is cut short or damaged before its first function ends");
        TRY(file->damage = text_format(&profiles->arena, "is cut short or damaged after byte %zu; %zu functions kept",
                                       offset, kept));
        break;
    }
    return profiles_estimate_stacks(profiles, profile, first);
}

const ProfileFormat pstats_format = {recognizes, read_pstats};
