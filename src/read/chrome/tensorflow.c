#include "read/chrome/tensorflow.h"

#include "base/files.h"
#include "base/json/tokens.h"
#include "read/xplane/linking.h"
#include "read/xplane/prefetching.h"

// SageMaker's TensorFlow puts each pass's operators in a name scope of its own.
static Role role_of_scope(const ForeignEvent *event) {
    static const struct {
        const char *scope;
        Role role;
    } passes[] = {{"aws_marker-ApplyGradient", ROLE_UPDATE},
                  {"aws_marker-ComputeGradient", ROLE_BACKWARD},
                  {"aws_marker-ForwardPass", ROLE_FORWARD}};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (!str_has(event->name, passes[i].scope) && !str_has(event->args, passes[i].scope)) continue;
        // A gradient's operator repeats the scope of the forward one.
        bool is_gradient = str_has(event->name, "gradient_tape/") || str_has(event->args, "gradient_tape/");
        return passes[i].role == ROLE_FORWARD && is_gradient ? ROLE_BACKWARD : passes[i].role;
    }
    return ROLE_NONE;
}

static int64_t number_after(Str text, const char *prefix) {
    const char *start = str_find_last(text, prefix);
    if (!start) return UNKNOWN;
    const char *end = start += strlen(prefix);
    while (is_digit(*end)) end++;
    return parse_integer(str_between(start, end));
}

// Lines other than a GPU's streams and a TPU's operators repeat their time under other names.
static LineKind kind_of_line(const ForeignEvent *event) {
    Str line = event->thread_name;
    if (!str_has(event->process_name, "/device:")) return kind_of_thread(line);
    if (str_is(line, "Steps")) return LINE_DEVICE_STEPS;
    if (!str_has(event->process_name, "TPU")) return str_starts(line, "Stream") ? LINE_STREAM : LINE_DEVICE_NOTES;
    return str_is(line, "XLA Ops") ? LINE_TPU_OPS : str_is(line, "XLA Modules") ? LINE_TPU_MODULES : LINE_DEVICE_NOTES;
}

// Puts the event back into the form that it has in an XPlane, so that both are understood alike.
static EventMeaning meaning_of(const ForeignEvent *event, LineKind line) {
    enum { MOST_STATS = 32 };
    StatName names[MOST_STATS + 1];
    EventStat stats[MOST_STATS + 1];
    uint32_t count = 0;
    Str key, value, long_name = json_unquoted(json_member(event->args, "long_name"));
    for (JsonCursor cursor = json_enter(event->args); count < MOST_STATS && json_next_member(&cursor, &key, &value);
         count++) {
        names[count] = (StatName){.name = str_is(key, "annotation") ? STR("level 0") : key};
        stats[count] = (EventStat){.name = count, .type = STAT_TEXT, .text = json_unquoted(value)};
    }
    // Old files have lost what marks a kernel and a copy.
    names[count] = (StatName){.name = str_starts_any(event->name, "Memcpy MEMCPY") ||
                                              json_member(event->args, "memcpy_details").length
                                          ? STR("memcpy_details")
                                      : str_starts(event->name, "Memset") ? STR("memset_details")
                                                                          : STR("kernel_details")};
    stats[count] = (EventStat){.name = count, .type = STAT_TEXT, .text = STR("")};
    Plane plane = {.stat_names = {names, count + 1}};
    EventName name = {.name = long_name.length && line <= LINE_XLA_THREAD ? long_name : event->name};
    return meaning_of_event(
        &(EventShape){.plane = &plane, .line = line, .name = &name, .stats = stats, .count = count + 1});
}

// "$file.py:101 function", or "$module function" for a built-in.
static void describe_python_call(Str name, Placement *placement) {
    Str rest = str_skip(name, 1), place = str_take(&rest, ' '), file = str_take(&place, ':');
    placement->line = parse_integer(place);
    placement->function = placement->line == UNKNOWN ? str_skip(name, 1) : rest;
    placement->file = placement->line == UNKNOWN ? STR("") : file;
}

static bool classify(void *context, Arena *arena, const ForeignEvent *event, Placement *placement) {
    (void)arena;
    const bool *finds_steps = context;
    LineKind line = kind_of_line(event);
    EventMeaning meaning = meaning_of(event, line);
    *placement = (Placement){.kind = meaning.kind,
                             .role = meaning.role,
                             .number = meaning.number,
                             .tag = meaning.hint,
                             .process = event->process_name,
                             .thread = event->thread,
                             .is_worker = line == LINE_INPUT_THREAD,
                             .device = line > LINE_XLA_THREAD ? number_after(event->process_name, ":") : UNKNOWN,
                             .stream = number_after(event->thread_name, "Stream #")};
    bool is_step = meaning.role == ROLE_STEP || meaning.role == ROLE_EVAL_STEP;
    if (is_step) placement->number_arg = "step_num";
    if (!*finds_steps && (is_step || meaning.role == ROLE_PROGRAM || meaning.role == ROLE_DEFERRED))
        placement->role = ROLE_NONE;
    bool is_computing =
        (meaning.kind == KIND_OPERATOR || meaning.kind == KIND_KERNEL) && meaning.role != ROLE_COLLECTIVE;
    if (is_computing && role_of_scope(event) != ROLE_NONE) placement->role = role_of_scope(event);
    if (meaning.kind == KIND_PYTHON) describe_python_call(event->name, placement);
    return true;
}

bool import_tensorflow_trace(Builder *builder, const Capture *trace, int64_t shift, bool finds_steps) {
    U32Vec hints = {0};
    TRY(import_trace(builder, trace, &(Dialect){classify, &finds_steps, shift, &hints}));
    if (!finds_steps || hints.count == 0) return true;
    EventSummary summary = {0};
    TRY(vec_cover(&builder->scratch, &hints, builder->capture->labels.count - 1) &&
        vec_resize(&builder->scratch, &summary.hints, hints.count));
    for (size_t i = 0; i < hints.count; i++) summary.hints.items[i] = (uint8_t)hints.items[i];
    return link_events(builder, &summary);
}

static bool sniff(Arena *arena, const Probe *probe, Source *source, Error *error) {
    (void)error;
    Str head = str_trim(probe->head);
    if (!str_starts(head, "{") || !str_has(head, "\"traceEvents\"") || str_has(head, "\"stepscopeCaptures\"") ||
        !str_has_any(head, "\"/host:CPU \"/device:GPU: \"/device:TPU:"))
        return true;
    // Each host writes one file, and nothing in it says which rank or job it is.
    return vec_push(arena, &source->parts, lone_part(probe->path));
}

static bool import_alone(const char *path, const Capture *trace, Builder *builder, Error *error) {
    if (span_count(trace) == 0)
        return fail(error, "it holds no timed events%s%s", trace->warnings.count ? ": it " : "",
                    trace->warnings.count ? capture_text(trace, trace->warnings.items[0]).data : "");
    for (size_t i = 0; i < trace->warnings.count; i++)
        TRY(builder_note(builder, "%s", capture_text(trace, trace->warnings.items[i]).data));
    builder->capture->facts.is_damaged |= trace->facts.is_damaged;
    Str name = path_name(str(path));
    const char *suffix = str_find(name, ".trace.json");
    return (!suffix || builder_valid_string(builder, str_between(name.data, suffix), &builder->capture->facts.host)) &&
           builder_note(builder, "is the profiler's JSON copy, which leaves details out; open the .xplane.pb beside "
                                 "it, if there is one") &&
           import_tensorflow_trace(builder, trace, 0, true) && find_device_prefetch(builder);
}

static bool read_alone(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    ForeignTrace trace;
    bool done = read_foreign_trace(part->path, options, &trace, error) &&
                import_alone(part->path, &trace.capture, builder, error);
    capture_free(&trace.capture);
    return done;
}

const Reader tensorflow_trace_reader = {.format = "xplane_json", .cacheable = true, .sniff = sniff, .read = read_alone};
