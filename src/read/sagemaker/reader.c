// SageMaker Debugger's profiler output, as a tree or a file at a time, and Horovod's own timelines.
#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "read/chrome/tensorflow.h"
#include "read/sagemaker/steps.h"
#include "read/sagemaker/system.h"
#include "read/sagemaker/timeline.h"
#include "read/sagemaker/tree.h"
#include "read/xplane/prefetching.h"

// Times from 2001 on are dates already, whatever base their file gives.
#define EARLIEST_DATE (1000000000 * SECOND)

enum { MOST_WARNINGS = 8 };

typedef struct {
    const Part *part;
    const ReadOptions *options;
    Builder *builder;
    int64_t flags;
    VEC(TreeFile) files;
    SystemReader system;
    bool has_steps, has_timelines, is_dated;
    int64_t stepping_base; // the base time of the last file with steps
    size_t warnings;
} SagemakerImport;

static bool is_loose(const SagemakerImport *import) { return import->part->companions.count == 0; }

static bool warn_about(SagemakerImport *import, const TreeFile *file, const char *text) {
    TRY(text);
    if (is_loose(import)) return builder_note(import->builder, "%s", text);
    if (++import->warnings > MOST_WARNINGS) return true;
    const char *name = file->kind == FILE_PYTHON_PROFILE ? file->segment.name : path_name(str(file->path)).data;
    return builder_note(import->builder, "has %s, which %s", name, text);
}

static bool warn_of_loss(SagemakerImport *import, const TreeFile *file, const char *text) {
    import->builder->capture->facts.is_damaged = true;
    return warn_about(import, file, text);
}

static int64_t end_of_spans(const Capture *capture) {
    int64_t end = 0;
    for (uint32_t row = 0; row < span_count(capture); row++) end = max_i64(end, span_end(capture, row));
    return end;
}

// With no anchor, a trace starts where its folder's step does; failing that, after all else.
static bool place_trace(SagemakerImport *import, const TreeFile *file, int64_t *shift) {
    const Capture *capture = import->builder->capture;
    import->is_dated |= file->time != UNKNOWN;
    *shift = file->time;
    if (*shift != UNKNOWN) return true;
    if (file->segment.step != UNKNOWN) *shift = start_of_step(capture, file->segment.step);
    if (*shift != UNKNOWN)
        return warn_about(import, file, "has no .metadata file to date it; it is placed at the start of its step");
    *shift = end_of_spans(capture);
    return warn_about(import, file,
                      *shift ? "has no .metadata file to date it; it is placed after the other events"
                             : "has no .metadata file to date it");
}

// A writer keeps its base time through all its files, so steps under another base are from another process.
static bool note_steps(SagemakerImport *import, const TreeFile *file, size_t first_row, int64_t base) {
    const Capture *capture = import->builder->capture;
    size_t row = first_row;
    while (row < span_count(capture) && span_role(capture, (uint32_t)row) != ROLE_STEP) row++;
    if (row == span_count(capture)) return true;
    bool is_restart = import->has_steps && base != import->stepping_base;
    import->has_steps = true;
    import->stepping_base = base;
    return !is_restart ||
           warn_about(import, file, "is from after a restart; the pause counts as part of the step before it");
}

static bool import_file(SagemakerImport *import, const TreeFile *file, const ForeignTrace *trace) {
    const Capture *events = &trace->capture;
    for (size_t i = 0; i < events->warnings.count; i++)
        TRY(warn_about(import, file, capture_text(events, events->warnings.items[i]).data));
    import->builder->capture->facts.is_damaged |= events->facts.is_damaged;
    if (span_count(events) == 0) return true;
    int64_t shift = trace->base_time;
    if (file->kind == FILE_TENSORFLOW_TRACE)
        return place_trace(import, file, &shift) &&
               import_tensorflow_trace(import->builder, events, shift, !import->has_steps);
    if (span_start(events, 0) > EARLIEST_DATE) shift = 0;
    // A timeline's name gives the end of its last event.
    if (shift == UNKNOWN && file->time != UNKNOWN) {
        shift = file->time - end_of_spans(events);
        TRY(warn_about(import, file, "has no base time; it is dated by its name"));
    }
    if (shift == UNKNOWN && import->is_dated) return warn_of_loss(import, file, "has no base time; skipped");
    import->is_dated |= shift != UNKNOWN;
    import->has_timelines = true;
    size_t first_row = span_count(import->builder->capture);
    return import_timeline(import->builder, events, file->kind, file->node, shift == UNKNOWN ? 0 : shift) &&
           note_steps(import, file, first_row, trace->base_time);
}

static bool read_file_of_kind(SagemakerImport *import, const TreeFile *file, Error *error) {
    if (file->kind == FILE_SYSTEM) {
        const char *damage;
        import->is_dated = true;
        return read_system_file(&import->system, file->path, &damage, error) &&
               (!damage || warn_of_loss(import, file, damage));
    }
    if (file->kind == FILE_PYTHON_PROFILE) {
        const Capture *capture = import->builder->capture;
        if (span_count(capture) && !import->is_dated)
            return warn_of_loss(import, file, "cannot be placed beside events with no date; skipped");
        import->is_dated = true;
        return add_python_profile(import->builder, file->path, &file->segment, error);
    }
    ForeignTrace trace;
    bool done = read_foreign_trace(file->path, import->options, &trace, error) && import_file(import, file, &trace);
    capture_free(&trace.capture);
    return done;
}

static int compare_files(const void *left, const void *right) {
    const TreeFile *a = left, *b = right;
    if (a->kind != b->kind) return COMPARE(a->kind, b->kind);
    // An open file, and a trace with no date, come last.
    return a->time != b->time ? COMPARE((uint64_t)a->time, (uint64_t)b->time) : strcmp(a->path, b->path);
}

static bool list_files(SagemakerImport *import) {
    Arena *arena = &import->builder->scratch;
    const Part *part = import->part;
    TreeFile file;
    for (size_t i = 0; i < part->companions.count; i++)
        TRY(describe_file(arena, part->companions.items[i], &file) && vec_push(arena, &import->files, file));
    vec_sort(&import->files, compare_files);
    if (!is_loose(import)) return true;
    // A loose file was known by its content, which its name may only refine.
    TRY(describe_file(arena, part->path, &file));
    bool is_named_timeline = file.kind >= FILE_PYTHON_TIMELINE && file.kind <= FILE_DATA_PARALLEL_TIMELINE;
    bool is_horovod = !strcmp(part->reader->format, "horovod");
    if (part->is_system || !is_named_timeline)
        file = (TreeFile){.path = part->path,
                          .time = UNKNOWN,
                          .node = STR("0"),
                          .kind = part->is_system ? FILE_SYSTEM
                                  : is_horovod    ? FILE_HOROVOD_TIMELINE
                                                  : FILE_PYTHON_TIMELINE};
    return vec_push(arena, &import->files, file);
}

static bool read_files(SagemakerImport *import, Error *error) {
    for (const TreeFile *file = import->files.items; file <= &vec_last(&import->files); file++) {
        Error cause = {0};
        if (read_file_of_kind(import, file, &cause)) continue;
        if (!cause.message[0]) return false;
        if (is_loose(import)) return fail(error, "%s", cause.message);
        // A writer that has just opened its file has written nothing yet.
        if (!file->is_open)
            TRY(warn_of_loss(import, file,
                             text_format(&import->builder->scratch, "cannot be read (%s); skipped", cause.message)));
    }
    if (import->warnings > MOST_WARNINGS)
        TRY(builder_note(import->builder, "has %zu more problems in its files", import->warnings - MOST_WARNINGS));
    const Capture *capture = import->builder->capture;
    if (span_count(capture) || capture->readings.count || capture->profile_calls.count) return true;
    const char *what = import->part->is_system ? "system records" : "timed events";
    if (capture->warnings.count == 0) return fail(error, "it holds no %s", what);
    return fail(error, "it holds no %s: it %s", what, capture_text(capture, capture->warnings.items[0]).data);
}

static bool describe_host(SagemakerImport *import) {
    if (import->flags & TREE_HAS_STEPS) import->builder->capture->facts.shows |= SHOWS_WHOLE_JOB;
    if (is_loose(import) || (import->flags & TREE_HAS_RANKS) || !(import->flags & TREE_IS_FIRST)) return true;
    return builder_note(
        import->builder,
        "has system metrics only, which `stepscope show system` sums up; SageMaker records no steps from "
        "TensorFlow 2.11 and PyTorch 2.0 on");
}

static bool describe_rank(SagemakerImport *import) {
    Builder *builder = import->builder;
    Facts *facts = &builder->capture->facts;
    // The system samples show when the job began, if they are here from before its first step.
    int64_t first_minute = is_loose(import) ? UNKNOWN : import->part->first_time;
    if (import->has_steps && first_minute != UNKNOWN && first_minute <= start_of_step(builder->capture, 0))
        facts->shows |= SHOWS_WHOLE_JOB;
    TRY(builder_valid_string(builder, node_host(import->files.items[0].node), &facts->host) &&
        tie_requests_to_loaders(builder) && find_device_prefetch(builder));
    if (span_count(builder->capture) == 0) facts->shows &= SHOWS_TIME | SHOWS_WHOLE_JOB;
    return !import->has_timelines || judge_detail(builder, import->flags & TREE_IS_FIRST);
}

static bool read_part_files(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    // Progress is counted once, for all kinds of file alike.
    ReadOptions quiet = {.threads = options->threads};
    SagemakerImport import = {.part = part,
                              .options = &quiet,
                              .builder = builder,
                              .system.builder = builder,
                              .flags = part->variant == UNKNOWN ? TREE_IS_FIRST : part->variant};
    Capture *capture = builder->capture;
    // A record is over 100 bytes long, so this is room for all that is not compressed.
    if (part->is_system) TRY(vec_reserve(&capture->arena, &capture->readings, part->size / 100));
    TRY(list_files(&import) && read_files(&import, error));
    progress_add(options->progress, part->size);
    capture->facts.rank = part->rank;
    capture->facts.is_system = part->is_system;
    capture->facts.epoch = import.is_dated ? 0 : UNKNOWN;
    capture->facts.status = import.flags & TREE_FINISHED  ? STATUS_FINISHED
                            : import.flags & TREE_RUNNING ? STATUS_RUNNING
                                                          : STATUS_UNKNOWN;
    return part->is_system ? describe_host(&import) : describe_rank(&import);
}

// The loose files of one node are windows of one rank.
static bool add_loose_part(Arena *arena, const char *path, bool is_system, Source *source) {
    TreeFile file;
    TRY(describe_file(arena, path, &file));
    Part part = lone_part(path);
    part.is_system = is_system;
    if (file.time != UNKNOWN) {
        part.process = (int64_t)(hash_bytes(file.node.data, file.node.length) >> 1);
        part.first_time = file.time;
    }
    return vec_push(arena, &source->parts, part);
}

static bool is_event_array(Str head) { return str_starts(str_trim(head), "[") && str_has(head, "\"ph\""); }

static bool sniff_sagemaker(Arena *arena, const Probe *probe, Source *source, Error *error) {
    (void)error;
    if (probe->is_folder) return find_tree_parts(arena, probe->path, source);
    Str rest = str_trim(probe->head);
    if (is_system_record(str_take(&rest, '\n'))) return add_loose_part(arena, probe->path, true, source);
    bool is_timeline = is_event_array(probe->head) && str_has(probe->head, "\"start_time_since_epoch_in_micros\"");
    return !is_timeline || add_loose_part(arena, probe->path, false, source);
}

static bool sniff_horovod(Arena *arena, const Probe *probe, Source *source, Error *error) {
    (void)error;
    return !is_event_array(probe->head) || !is_horovod_timeline(probe->head) ||
           add_loose_part(arena, probe->path, false, source);
}

const Reader sagemaker_reader = {.format = "sagemaker", .sniff = sniff_sagemaker, .read = read_part_files};
const Reader horovod_reader = {.format = "horovod", .cacheable = true, .sniff = sniff_horovod, .read = read_part_files};
