// speedscope's JSON: shared frames, and for each thread either samples or the events that open and close frames.
#include "base/input_limits.h"
#include "base/json/tokens.h"
#include "read/python/formats.h"

#include <math.h>

typedef struct {
    ProfileBuilder *profiles;
    const char *profiler;
    U32Vec frames; // NO_ROW for one that stands for its caller's own time
    uint32_t profile;
    double unit_ns;
    size_t skipped;
    bool counts_samples;
} Document;

static bool recognizes(Str head) {
    return str_starts(str_trim(head), "{") &&
           (str_has(head, "speedscope.app/file-format-schema") ||
            (str_has(head, "\"profiles\"") && str_has_any(head, "\"sampled\" \"evented\"") &&
             str_has(head, "\"unit\"")));
}

static bool read_frames(Document *document, Str list) {
    // py-spy gives the line that was running, and others the line where the function starts.
    bool are_definitions = strcmp(document->profiler, "py-spy") != 0;
    Str item;
    for (JsonCursor cursor = json_enter(list); json_next_item(&cursor, &item);) {
        uint32_t frame = NO_ROW;
        Str name = json_member(item, "name");
        if (!str_is(name, "\"[self]\""))
            TRY(profiles_json_frame(document->profiles, name, json_member(item, "file"), json_member(item, "line"),
                                    are_definitions, &frame));
        TRY(vec_push(&document->profiles->arena, &document->frames, frame));
    }
    return true;
}

static bool is_frame(const Document *document, int64_t index) {
    return index >= 0 && (size_t)index < document->frames.count;
}

// `depth` frames are on the stack already.
static bool push_frame(Document *document, int64_t index, size_t depth, uint32_t *stack) {
    document->profiles->is_too_deep = depth >= DEEPEST_STACK;
    TRY(!document->profiles->is_too_deep);
    uint32_t frame = document->frames.items[index];
    return frame == NO_ROW || builder_stack(document->profiles->builder, *stack, frame, stack);
}

static bool read_samples(Document *document, Str profile) {
    JsonCursor samples = json_enter(json_member(profile, "samples")),
               weights = json_enter(json_member(profile, "weights"));
    for (Str sample, weight, item; json_next_item(&samples, &sample);) {
        uint32_t stack = NO_ROW;
        bool is_sound = json_next_item(&weights, &weight) && parse_real(weight) >= 0;
        size_t depth = 0;
        for (JsonCursor cursor = json_enter(sample); is_sound && json_next_item(&cursor, &item);) {
            is_sound = is_frame(document, parse_integer(item));
            if (is_sound) TRY(push_frame(document, parse_integer(item), depth++, &stack));
        }
        document->skipped += !is_sound;
        if (is_sound)
            TRY(profiles_add_stack(document->profiles, document->profile, stack,
                                   bounded_ns(parse_real(weight) * document->unit_ns)));
    }
    return true;
}

typedef struct {
    int64_t index;
    uint32_t stack;
} OpenFrame;

static bool read_events(Document *document, Str profile) {
    VEC(OpenFrame) open = {0};
    double origin = NAN;
    int64_t now = 0;
    Str event;
    for (JsonCursor cursor = json_enter(json_member(profile, "events")); json_next_item(&cursor, &event);) {
        double at = parse_real(json_member(event, "at"));
        int64_t index = parse_integer(json_member(event, "frame"));
        bool opens = str_is(json_member(event, "type"), "\"O\"");
        if (isnan(at) || !is_frame(document, index) || (!opens && (!open.count || vec_last(&open).index != index))) {
            document->skipped++;
            continue;
        }
        if (isnan(origin)) origin = at;
        int64_t time = max_i64(now, bounded_ns((at - origin) * document->unit_ns));
        OpenFrame top = {index, open.count ? vec_last(&open).stack : NO_ROW};
        TRY(profiles_add_stack(document->profiles, document->profile, top.stack, time - now));
        now = time;
        if (opens)
            TRY(push_frame(document, index, open.count, &top.stack) &&
                vec_push(&document->profiles->arena, &open, top));
        else
            open.count--;
    }
    return true;
}

static bool read_profile(Document *document, Str profile, Error *error) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"seconds", 1e9},
                 {"milliseconds", 1e6},
                 {"microseconds", 1e3},
                 {"nanoseconds", 1},
                 {"none", ASSUMED_SAMPLE_NS}};
    Str unit = json_unquoted(json_member(profile, "unit"));
    size_t index = 0;
    while (index < COUNT_OF(units) && !str_is(unit, units[index].name)) index++;
    if (index == COUNT_OF(units)) return fail(error, "its unit is '%.*s', which is not one of time", STR_ARGS(unit));
    document->unit_ns = units[index].ns;
    document->counts_samples |= str_is(unit, "none");
    Buffer thread = {0};
    TRY(json_decode(&document->profiles->arena, &thread, json_member(profile, "name")) &&
        profiles_begin(document->profiles, document->profiler, NULL, buffer_str(&thread), &document->profile));
    return str_is(json_member(profile, "type"), "\"evented\"") ? read_events(document, profile)
                                                               : read_samples(document, profile);
}

// The text from a list's opening bracket on, whether or not it is closed.
static Str open_list(Str text, const char *quoted_key) {
    const char *key = str_find(text, quoted_key), *end = text.data + text.length;
    const char *bracket = key ? str_find(str_between(key, end), "[") : NULL;
    return bracket ? str_between(bracket, end) : STR("");
}

static bool read_document(ProfileBuilder *profiles, ProfileFile *file, Error *error) {
    Str text = str_trim(file->text), exporter = json_unquoted(json_member(text, "exporter")), profile;
    bool is_whole = json_value_length(text) > 0;
    Document document = {.profiles = profiles,
                         .profiler = str_starts(exporter, "py-spy")         ? "py-spy"
                                     : str_starts(exporter, "pyinstrument") ? "pyinstrument"
                                                                            : "speedscope"};
    TRY(read_frames(&document,
                    is_whole ? json_member(json_member(text, "shared"), "frames") : open_list(text, "\"frames\"")));
    if (!is_whole && document.frames.count == 0) return fail(error, "it is cut short before the names of its frames");
    JsonCursor cursor = json_enter(is_whole ? json_member(text, "profiles") : open_list(text, "\"profiles\""));
    while (json_next_item(&cursor, &profile)) TRY(read_profile(&document, profile, error));
    if (!is_whole)
        file->damage = "is cut short; only complete threads with named frames are kept";
    else if (document.skipped)
        TRY(file->damage =
                text_format(&profiles->arena, "has %zu invalid samples or events; skipped", document.skipped));
    return (!document.counts_samples || builder_note(profiles->builder, ASSUMED_RATE_WARNING)) &&
           profiles_sum_functions(profiles);
}

const ProfileFormat speedscope_format = {recognizes, read_document};
