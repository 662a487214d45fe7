#include "read/sagemaker/names.h"

#include "base/files.h"

int64_t node_number(Str node) { return parse_integer(str_take(&node, '-')); }

Str node_host(Str node) {
    if (node_number(node) != UNKNOWN) str_take(&node, '-');
    return node;
}

static int64_t parse_date(Str text, int scale) {
    int64_t time = text.length && is_digit(text.data[0]) ? parse_scaled(text, scale) : UNKNOWN;
    return time > LATEST_TIME ? UNKNOWN : time;
}

// "<seconds>.<host>.json"
static bool is_system_file(Str name, TreeFile *file) {
    Str minute = str_take(&name, '.');
    TRY(minute.length == 10 && parse_integer(minute) > 0 && str_ends(name, ".json"));
    file->kind = FILE_SYSTEM;
    file->time = parse_date(minute, 9);
    file->node = (Str){name.data, name.length - strlen(".json")};
    return true;
}

// "<microseconds>_<node>_<kind>.json", with more fields in early releases; "<node>_<kind>.json.tmp" while it is open.
static bool is_timeline(Str name, TreeFile *file) {
    static const char *const suffixes[] = {"_pythontimeline.json", "_model_timeline.json", "_horovod_timeline.json",
                                           "_smdataparallel_timeline.json"};
    size_t index = 0;
    while (index < COUNT_OF(suffixes) && !str_has(name, suffixes[index])) index++;
    TRY(index < COUNT_OF(suffixes));
    Str rest = name, first = str_take(&rest, '_');
    file->is_open = str_ends(name, ".tmp");
    if (first.length >= 13) file->time = parse_date(first, 3);
    TRY(file->is_open || (file->time != UNKNOWN && str_ends(name, ".json")));
    file->kind = (FileKind)(FILE_PYTHON_TIMELINE + index);
    file->node = file->time == UNKNOWN ? first : str_take(&rest, '_');
    return true;
}

static Str folder_above(Str path, int levels) {
    while (levels--) path = path_folder(path);
    return path;
}

// "<step>/plugins/profile/<date>/<host>.trace.json.gz", dated by "<step>/<node>_<start>_<end>.metadata".
static bool describe_trace(Arena *arena, Str path, Str host, TreeFile *file) {
    const char *folder = text_copy(arena, folder_above(path, 4));
    TextVec names = {0};
    TRY(folder);
    TRY(list_folder_if_any(arena, folder, &names));
    file->kind = FILE_TENSORFLOW_TRACE;
    file->segment.step = parse_integer(path_name(str(folder)));
    file->node = host;
    // The nodes of a job share the step's folder. An anchor names a host as SageMaker does, and a trace as the
    // machine does, so only a lone anchor can be taken on trust.
    size_t anchors = 0;
    for (size_t i = 0; i < names.count; i++) anchors += str_ends(str(names.items[i]), ".metadata");
    for (size_t i = 0; i < names.count && file->time == UNKNOWN; i++) {
        Str rest = str(names.items[i]), node = str_take(&rest, '_');
        if (!str_ends(rest, ".metadata") || (anchors > 1 && !str_equal(node_host(node), host))) continue;
        file->node = node;
        file->time = parse_date(str_take(&rest, '_'), 3);
        file->trace_end = parse_date(str_take(&rest, '.'), 3);
    }
    return true;
}

static const char *phase_between(Str start, Str end) {
    if (str_is(start, "start")) return PHASE_INITIALIZATION;
    if (str_is(start, "end")) return PHASE_FINALIZATION;
    if (str_is(start, "forwardpassend")) return PHASE_AFTER_FORWARD;
    if (str_is(start, "stepend")) return PHASE_BETWEEN_STEPS;
    return str_is(end, "forwardpassend") ? PHASE_FORWARD : PHASE_STEP;
}

// "<mode>-<step>-<phase>-<microseconds>". Returns the time.
static int64_t read_segment_end(Str text, SegmentEnd *end) {
    end->mode = str_take(&text, '-');
    end->step = parse_integer(str_take(&text, '-'));
    end->phase = str_take(&text, '-');
    return parse_date(text, 3);
}

static void read_segment_name(Str name, TreeFile *file) {
    Segment *segment = &file->segment;
    segment->time.start = read_segment_end(str_take(&name, '_'), &file->ends[0]);
    segment->time.end = read_segment_end(name, &file->ends[1]);
    segment->phase = phase_between(file->ends[0].phase, file->ends[1].phase);
    Str mode = file->ends[0].mode;
    segment->mode = str_is_any(mode, "train global") ? "train"
                    : str_is(mode, "eval")           ? "eval"
                    : str_is(mode, "predict")        ? "predict"
                                                     : NULL;
    segment->step = segment->mode ? file->ends[0].step : UNKNOWN;
}

// Before the first release: "<start>_<end>_<node>_<step>", where step -1 is the start-up.
static void read_early_segment_name(Str name, TreeFile *file) {
    Segment *segment = &file->segment;
    segment->time.start = parse_date(str_take(&name, '_'), 3);
    segment->time.end = parse_date(str_take(&name, '_'), 3);
    file->node = str_take(&name, '_');
    int64_t step = parse_integer(name);
    segment->step = step < 0 ? UNKNOWN : step;
    segment->phase = step == -1 ? PHASE_INITIALIZATION : step < 0 ? NULL : PHASE_STEP;
}

static bool describe_profile(Arena *arena, Str path, TreeFile *file) {
    Str name = path_name(path_folder(path));
    file->node = path_name(folder_above(path, 2));
    if (name.length && is_digit(name.data[0]))
        read_early_segment_name(name, file);
    else
        read_segment_name(name, file);
    file->time = file->segment.time.start;
    if (file->time != UNKNOWN && file->segment.time.end >= file->time) file->kind = FILE_PYTHON_PROFILE;
    return (file->segment.name = text_copy(arena, name)) != NULL;
}

bool describe_file(Arena *arena, const char *path, TreeFile *file) {
    *file = (TreeFile){.path = path, .time = UNKNOWN, .segment.step = UNKNOWN, .trace_end = UNKNOWN};
    Str name = path_name(str(path));
    name = without_compression(name);
    if (str_is(name, "training_job_end.ts")) file->kind = FILE_END_MARKER;
    if (str_is_any(name, "python_stats python_stats.json")) return describe_profile(arena, str(path), file);
    if (str_ends(name, ".trace.json") && str_has(str(path), "/detailed_profiling/"))
        return describe_trace(arena, str(path), (Str){name.data, name.length - strlen(".trace.json")}, file);
    if (!is_system_file(name, file)) is_timeline(name, file);
    return true;
}
