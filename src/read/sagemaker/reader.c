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
} Job;

static bool is_loose(const Job *job) { return job->part->companions.count == 0; }

static bool warn_about(Job *job, const TreeFile *file, const char *text) {
    TRY(text);
    if (is_loose(job)) return builder_note(job->builder, "%s", text);
    if (++job->warnings > MOST_WARNINGS) return true;
    const char *name = file->kind == FILE_PYTHON_PROFILE ? file->segment.name : path_name(str(file->path)).data;
    return builder_note(job->builder, "has %s, which %s", name, text);
}

static bool warn_of_loss(Job *job, const TreeFile *file, const char *text) {
    job->builder->capture->facts.is_damaged = true;
    return warn_about(job, file, text);
}

static int64_t end_of_spans(const Capture *capture) {
    int64_t end = 0;
    for (uint32_t row = 0; row < span_count(capture); row++) end = max_i64(end, span_end(capture, row));
    return end;
}

// With no anchor, a trace starts where its folder's step does; failing that, after all else.
static bool place_trace(Job *job, const TreeFile *file, int64_t *shift) {
    const Capture *capture = job->builder->capture;
    job->is_dated |= file->time != UNKNOWN;
    *shift = file->time;
    if (*shift != UNKNOWN) return true;
    if (file->segment.step != UNKNOWN) *shift = start_of_step(capture, file->segment.step);
    if (*shift != UNKNOWN)
        return warn_about(job, file, "has no .metadata file to date it; it is placed at the start of its step");
    *shift = end_of_spans(capture);
    return warn_about(job, file,
                      *shift ? "has no .metadata file to date it; it is placed after the other events"
                             : "has no .metadata file to date it");
}

// A writer keeps its base time through all its files, so steps under another base are from another process.
static bool note_steps(Job *job, const TreeFile *file, size_t first_row, int64_t base) {
    const Capture *capture = job->builder->capture;
    size_t row = first_row;
    while (row < span_count(capture) && span_role(capture, (uint32_t)row) != ROLE_STEP) row++;
    if (row == span_count(capture)) return true;
    bool is_restart = job->has_steps && base != job->stepping_base;
    job->has_steps = true;
    job->stepping_base = base;
    return !is_restart ||
           warn_about(job, file, "is from after a restart; the pause counts as part of the step before it");
}

static bool import_file(Job *job, const TreeFile *file, const ForeignTrace *trace) {
    const Capture *events = &trace->capture;
    for (size_t i = 0; i < events->warnings.count; i++)
        TRY(warn_about(job, file, capture_text(events, events->warnings.items[i]).data));
    job->builder->capture->facts.is_damaged |= events->facts.is_damaged;
    if (span_count(events) == 0) return true;
    int64_t shift = trace->base_time;
    if (file->kind == FILE_TENSORFLOW_TRACE)
        return place_trace(job, file, &shift) && import_tensorflow_trace(job->builder, events, shift, !job->has_steps);
    if (span_start(events, 0) > EARLIEST_DATE) shift = 0;
    // A timeline's name gives the end of its last event.
    if (shift == UNKNOWN && file->time != UNKNOWN) {
        shift = file->time - end_of_spans(events);
        TRY(warn_about(job, file, "has no base time; it is dated by its name"));
    }
    if (shift == UNKNOWN && job->is_dated) return warn_of_loss(job, file, "has no base time; skipped");
    job->is_dated |= shift != UNKNOWN;
    job->has_timelines = true;
    size_t first_row = span_count(job->builder->capture);
    return import_timeline(job->builder, events, file->kind, file->node, shift == UNKNOWN ? 0 : shift) &&
           note_steps(job, file, first_row, trace->base_time);
}

static bool read_file_of_kind(Job *job, const TreeFile *file, Error *error) {
    if (file->kind == FILE_SYSTEM) {
        const char *damage;
        job->is_dated = true;
        return read_system_file(&job->system, file->path, &damage, error) &&
               (!damage || warn_of_loss(job, file, damage));
    }
    if (file->kind == FILE_PYTHON_PROFILE) {
        const Capture *capture = job->builder->capture;
        if (span_count(capture) && !job->is_dated)
            return warn_of_loss(job, file, "cannot be placed beside events with no date; skipped");
        job->is_dated = true;
        return add_python_profile(job->builder, file->path, &file->segment, error);
    }
    ForeignTrace trace;
    bool done = read_foreign_trace(file->path, job->options, &trace, error) && import_file(job, file, &trace);
    capture_free(&trace.capture);
    return done;
}

static int compare_files(const void *left, const void *right) {
    const TreeFile *a = left, *b = right;
    if (a->kind != b->kind) return COMPARE(a->kind, b->kind);
    // An open file, and a trace with no date, come last.
    return a->time != b->time ? COMPARE((uint64_t)a->time, (uint64_t)b->time) : strcmp(a->path, b->path);
}

static bool list_files(Job *job) {
    Arena *arena = &job->builder->scratch;
    const Part *part = job->part;
    TreeFile file;
    for (size_t i = 0; i < part->companions.count; i++)
        TRY(describe_file(arena, part->companions.items[i], &file) && vec_push(arena, &job->files, file));
    vec_sort(&job->files, compare_files);
    if (!is_loose(job)) return true;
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
    return vec_push(arena, &job->files, file);
}

static bool read_files(Job *job, Error *error) {
    for (const TreeFile *file = job->files.items; file <= &vec_last(&job->files); file++) {
        Error cause = {0};
        if (read_file_of_kind(job, file, &cause)) continue;
        if (!cause.message[0]) return false;
        if (is_loose(job)) return fail(error, "%s", cause.message);
        // A writer that has just opened its file has written nothing yet.
        if (!file->is_open)
            TRY(warn_of_loss(job, file,
                             text_format(&job->builder->scratch, "cannot be read (%s); skipped", cause.message)));
    }
    if (job->warnings > MOST_WARNINGS)
        TRY(builder_note(job->builder, "has %zu more problems in its files", job->warnings - MOST_WARNINGS));
    const Capture *capture = job->builder->capture;
    if (span_count(capture) || capture->readings.count || capture->profile_calls.count) return true;
    const char *what = job->part->is_system ? "system records" : "timed events";
    if (capture->warnings.count == 0) return fail(error, "it holds no %s", what);
    return fail(error, "it holds no %s: it %s", what, capture_text(capture, capture->warnings.items[0]).data);
}

static bool describe_host(Job *job) {
    if (job->flags & TREE_HAS_STEPS) job->builder->capture->facts.shows |= SHOWS_WHOLE_JOB;
    if (is_loose(job) || (job->flags & TREE_HAS_RANKS) || !(job->flags & TREE_IS_FIRST)) return true;
    return builder_note(
        job->builder, "has system metrics only, which `stepscope show system` sums up; SageMaker records no steps from "
                      "TensorFlow 2.11 and PyTorch 2.0 on");
}

static bool describe_rank(Job *job) {
    Builder *builder = job->builder;
    Facts *facts = &builder->capture->facts;
    // The system samples show when the job began, if they are here from before its first step.
    int64_t first_minute = is_loose(job) ? UNKNOWN : job->part->first_time;
    if (job->has_steps && first_minute != UNKNOWN && first_minute <= start_of_step(builder->capture, 0))
        facts->shows |= SHOWS_WHOLE_JOB;
    TRY(builder_valid_string(builder, node_host(job->files.items[0].node), &facts->host) &&
        tie_requests_to_loaders(builder) && find_device_prefetch(builder));
    if (span_count(builder->capture) == 0) facts->shows &= SHOWS_TIME | SHOWS_WHOLE_JOB;
    return !job->has_timelines || judge_detail(builder, job->flags & TREE_IS_FIRST);
}

static bool read_part_files(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    // Progress is counted once, for all kinds of file alike.
    ReadOptions quiet = {.threads = options->threads};
    Job job = {.part = part,
               .options = &quiet,
               .builder = builder,
               .system.builder = builder,
               .flags = part->variant == UNKNOWN ? TREE_IS_FIRST : part->variant};
    Capture *capture = builder->capture;
    // A record is over 100 bytes long, so this is room for all that is not compressed.
    if (part->is_system) TRY(vec_reserve(&capture->arena, &capture->readings, part->size / 100));
    TRY(list_files(&job) && read_files(&job, error));
    progress_add(options->progress, part->size);
    capture->facts.rank = part->rank;
    capture->facts.is_system = part->is_system;
    capture->facts.epoch = job.is_dated ? 0 : UNKNOWN;
    capture->facts.status = job.flags & TREE_FINISHED  ? STATUS_FINISHED
                            : job.flags & TREE_RUNNING ? STATUS_RUNNING
                                                       : STATUS_UNKNOWN;
    return part->is_system ? describe_host(&job) : describe_rank(&job);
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
