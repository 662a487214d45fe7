#include "read/xplane/events.h"

#include "base/threads.h"
#include "read/xplane/allocators.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_STATS = 64 };

typedef struct {
    Arena arena;
    const Line *line;
    EventBlock block;
    uint32_t track, first_row;
    VEC(MemoryEvent) memory;
} BlockTask;

typedef struct {
    const Content *content;
    const Outline *outline;
    Progress *progress;
    VEC(BlockTask) tasks;
    atomic_size_t next_task;
    pthread_mutex_t lock; // for the two below
    Builder *builder;
    EventSummary *summary;
} EventReading;

// What the events of one shape share.
typedef struct {
    uint32_t label; // NO_ROW when the plane has no such name
    LinkHint hint;
    uint64_t holes;      // a bit for each stat whose number is kept
    uint8_t correlation; // that stat's place, plus one
    MemoryShape memory;
} ShapeTemplate;

typedef struct {
    Arena arena;
    EventReading *job;
    Interner keys;
    VEC(ShapeTemplate) templates;
    Buffer bytes, key, values;
    EventSummary counts;
} EventThread;

typedef struct {
    int64_t name, offset_ps, duration_ps;
    bool is_aggregate;
    size_t stat_count;
    EventStat stats[2 * MOST_STATS];
} PlaneEvent;

static inline bool decode_event(const Plane *plane, Str message, PlaneEvent *event) {
    event->name = event->offset_ps = event->duration_ps = 0;
    event->is_aggregate = false;
    event->stat_count = 0;
    for (WireField field; wire_next(&message, &field);) {
        EventStat *stat = &event->stats[event->stat_count];
        switch (field.number) {
        case 1: event->name = (int64_t)field.value; break;
        case 2: event->offset_ps = (int64_t)field.value; break;
        case 3: event->duration_ps = (int64_t)field.value; break;
        case 4:
            event->stat_count += event->stat_count < MOST_STATS && decode_stat(plane, field.bytes, stat) &&
                                 plane->stat_names.items[stat->name].use != STAT_INTERNAL;
            break;
        case 5: event->is_aggregate = true; break;
        default: break;
        }
    }
    return message.length == 0;
}

static bool make_template(EventReading *job, const Line *line, PlaneEvent *event, ShapeTemplate *template) {
    const Plane *plane = &job->outline->planes.items[line->plane];
    uint32_t name = int_map_get(&plane->event_rows, event->name);
    *template = (ShapeTemplate){.label = NO_ROW};
    if (name == NO_ROW) return true;
    EventShape shape = {plane,        line->kind,        &plane->event_names.items[name],
                        event->stats, event->stat_count, event->stat_count};
    WireField field;
    for (Str rest = shape.name->message; shape.count < COUNT_OF(event->stats) && wire_next(&rest, &field);)
        shape.count += field.number == 5 && decode_stat(plane, field.bytes, &event->stats[shape.count]);
    EventMeaning meaning = meaning_of_event(&shape);
    template->hint = meaning.hint;
    for (size_t i = 0; i < event->stat_count && !is_memory_cue(meaning.hint); i++) {
        StatUse use = plane->stat_names.items[event->stats[i].name].use;
        if (event->stats[i].type == STAT_TEXT || use == STAT_DEFINES) continue;
        template->holes |= UINT64_C(1) << i;
        if (use == (meaning.hint == HINT_XLA_OP ? STAT_RUN : STAT_CORRELATION))
            template->correlation = (uint8_t)(i + 1);
    }
    pthread_mutex_lock(&job->lock);
    bool done =
        label_event(job->builder, &shape, &meaning, &template->label) &&
        vec_cover(&job->builder->scratch, &job->summary->hints, template->label) &&
        (!is_memory_cue(meaning.hint) || describe_memory_shape(job->builder, &shape, meaning.hint, &template->memory));
    if (done) job->summary->hints.items[template->label] = (uint8_t)meaning.hint;
    pthread_mutex_unlock(&job->lock);
    return done;
}

static inline char *put(char *at, uint64_t value) { return (char *)memcpy(at, &value, sizeof value) + sizeof value; }

static inline bool find_template(EventThread *worker, const Line *line, PlaneEvent *event,
                                 const ShapeTemplate **template) {
    const Plane *plane = &worker->job->outline->planes.items[line->plane];
    size_t size = 16 + 16 * event->stat_count;
    for (size_t i = 0; i < event->stat_count; i++) size += event->stats[i].text.length;
    TRY(vec_reserve(&worker->arena, &worker->key, size));
    char *at = put(put(worker->key.items, (uint64_t)line->plane << 8 | line->kind), (uint64_t)event->name);
    for (const EventStat *stat = event->stats; stat < event->stats + event->stat_count; stat++) {
        at = put(at, (uint64_t)stat->name << 1 | (stat->type == STAT_TEXT));
        if (stat->type != STAT_TEXT && plane->stat_names.items[stat->name].use != STAT_DEFINES) continue;
        at = put(at, stat->type == STAT_TEXT ? stat->text.length : stat->bits);
        if (stat->text.length) at = (char *)memcpy(at, stat->text.data, stat->text.length) + stat->text.length;
    }
    uint32_t id;
    TRY(intern(&worker->arena, &worker->keys, str_between(worker->key.items, at), &id));
    if (id == worker->templates.count)
        TRY(vec_cover(&worker->arena, &worker->templates, id) &&
            make_template(worker->job, line, event, &worker->templates.items[id]));
    *template = &worker->templates.items[id];
    return true;
}

// Both ends are rounded, rather than the length, so that what nested still does.
static inline bool find_time(const Line *line, const PlaneEvent *event, Interval *time) {
    int64_t end_ps;
    TRY(!event->is_aggregate && event->duration_ps >= 0 && line->base_ns > -LONGEST_TIME &&
        line->base_ns < LATEST_TIME - LONGEST_TIME &&
        !__builtin_add_overflow(event->offset_ps, event->duration_ps, &end_ps) && end_ps < INT64_MAX - 500);
    *time = (Interval){line->base_ns + (event->offset_ps + 500) / 1000, line->base_ns + (end_ps + 500) / 1000};
    return true;
}

static inline bool add_event(EventThread *worker, BlockTask *task, uint32_t row, Str message) {
    Spans *spans = &worker->job->builder->capture->spans;
    PlaneEvent event;
    Interval time;
    const ShapeTemplate *template;
    spans->label.items[row] = NO_ROW;
    if (!decode_event(&worker->job->outline->planes.items[task->line->plane], message, &event))
        return ++worker->counts.broken;
    if (!find_time(task->line, &event, &time)) return ++worker->counts.untimed;
    TRY(find_template(worker, task->line, &event, &template));
    if (template->label == NO_ROW) return ++worker->counts.unnamed;
    spans->start.items[row] = time.start;
    spans->duration.items[row] = time.end - time.start;
    spans->correlation.items[row] =
        template->correlation ? stat_integer(event.stats[template->correlation - 1]) : UNKNOWN;
    spans->values.items[row] = worker->values.count;
    spans->label.items[row] = template->label;
    spans->track.items[row] = task->track;
    for (uint64_t holes = template->holes; holes; holes &= holes - 1) {
        TRY(write_number(&worker->arena, &worker->values, event.stats[__builtin_ctzll(holes)]));
        worker->values.count++;
    }
    return !is_memory_cue(template->hint) ||
           vec_push(&task->arena, &task->memory,
                    decode_memory_event(&template->memory, event.stats, time.start, task->track));
}

static bool run_task(EventThread *worker, BlockTask *task) {
    EventReading *job = worker->job;
    Capture *capture = job->builder->capture;
    uint32_t row = task->first_row, end = row + task->block.count;
    Str rest;
    TRY(content_read(&worker->arena, job->content, task->block.extent, &worker->bytes, &rest));
    worker->values.count = 0;
    for (WireField field; row < end && wire_next(&rest, &field);)
        if (field.number == 4 && field.type == WIRE_BYTES) TRY(add_event(worker, task, row++, field.bytes));
    for (; row < end; worker->counts.broken++) capture->spans.label.items[row++] = NO_ROW;
    pthread_mutex_lock(&job->lock);
    size_t base = capture->values.count;
    bool done = buffer_add(&capture->arena, &capture->values, buffer_str(&worker->values));
    pthread_mutex_unlock(&job->lock);
    for (row = task->first_row; row < end; row++) capture->spans.values.items[row] += base;
    progress_add(job->progress, job->content->fd < 0 ? 0 : task->block.extent.end - task->block.extent.start);
    return done;
}

static bool work(void *context, size_t index) {
    (void)index;
    EventReading *job = context;
    EventThread worker = {.job = job};
    bool done = true;
    for (size_t task; done && (task = job->next_task++) < job->tasks.count;)
        done = run_task(&worker, &job->tasks.items[task]);
    pthread_mutex_lock(&job->lock);
    job->summary->unnamed += worker.counts.unnamed;
    job->summary->untimed += worker.counts.untimed;
    job->summary->broken += worker.counts.broken;
    pthread_mutex_unlock(&job->lock);
    arena_free(&worker.arena);
    return done;
}

static bool add_track(Builder *builder, const Plane *plane, const Line *line, uint32_t *row) {
    char id[24];
    snprintf(id, sizeof id, "%" PRId64, line->id);
    const char *process = text_copy(&builder->scratch, plane->name);
    StringId name;
    TRY(process && builder_valid_string(builder, line->name, &name) &&
        builder_track(builder, str(process), str(id), row));
    Track *track = &builder->capture->tracks.items[*row];
    if (name) track->thread_name = name;
    if (line->kind == LINE_INPUT_THREAD) track->kind = TRACK_WORKER;
    return true;
}

static bool plan_tasks(EventReading *job, size_t *rows) {
    Builder *builder = job->builder;
    *rows = 0;
    for (size_t i = 0; i < job->outline->lines.count; i++) {
        const Line *line = &job->outline->lines.items[i];
        uint32_t track = 0;
        if (line->blocks.count) TRY(add_track(builder, &job->outline->planes.items[line->plane], line, &track));
        for (size_t j = 0; j < line->blocks.count; *rows += line->blocks.items[j++].count)
            TRY(vec_push(
                &builder->scratch, &job->tasks,
                (BlockTask){
                    .line = line, .block = line->blocks.items[j], .track = track, .first_row = (uint32_t)*rows}));
    }
    return builder_reserve_spans(builder, *rows);
}

static void keep_whole_rows(Builder *builder, size_t rows) {
    const Spans *spans = &builder->capture->spans;
    for (size_t row = 0; row < rows; row++)
        if (spans->label.items[row] != NO_ROW)
            builder_put_span(builder, (SpanRow){spans->start.items[row], spans->duration.items[row],
                                                spans->correlation.items[row], spans->values.items[row],
                                                spans->label.items[row], spans->track.items[row]});
}

bool read_events(const Content *content, const Outline *outline, const ReadOptions *options, Builder *builder,
                 EventSummary *summary) {
    *summary = (EventSummary){0};
    EventReading job = {.content = content,
                        .outline = outline,
                        .progress = options->progress,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .builder = builder,
                        .summary = summary};
    size_t rows;
    TRY(plan_tasks(&job, &rows));
    size_t threads = min_size(options->threads, job.tasks.count);
    bool done = parallel_for(threads, threads, work, &job);
    for (BlockTask *task = job.tasks.items; job.tasks.count && task <= &vec_last(&job.tasks); task++) {
        for (size_t i = 0; i < task->memory.count && done; i++)
            done = add_memory_event(builder->capture, task->memory.items[i]);
        arena_free(&task->arena);
    }
    if (done && summary->unnamed + summary->untimed + summary->broken)
        keep_whole_rows(builder, rows);
    else if (done)
        builder->capture->spans.start.count = rows;
    return done;
}
