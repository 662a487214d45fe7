#include "read/chrome/chunks.h"

#include "base/files.h"
#include "base/input_limits.h"
#include "base/threads.h"
#include "read/chrome/repair.h"

#include <errno.h>

// A chunk and its rows stay in a core's own cache. Each thread has a few, so that it can parse on while an earlier
// chunk is still being parsed elsewhere.
enum { CHUNK_SIZE = 1 << 18, CHUNKS_PER_THREAD = 4, LONGEST_TRAILER = 1 << 26 };

typedef struct {
    char *bytes;
    size_t size, number;
    const char *guess; // where `batch` starts; NULL when no event was found
    Str unused;        // what the parse from `guess` left
    EventsEnd end;
    EventBatch batch;
    const char *damage;
} Chunk;

typedef struct {
    Stream *stream;
    const ReadOptions *options;
    Assembler *assembler;
    EventListEnd *result; // its `rest` carries the remainder from chunk to chunk
    size_t awaited;       // how long an unfinished remainder has to grow before it is parsed again
    Overrun overrun;

    pthread_mutex_t taking;
    size_t taken;
    uint64_t offset, reported;
    bool exhausted;

    pthread_mutex_t assembling;
    pthread_cond_t turned;
    atomic_size_t turn;
    atomic_bool failed;
} Pipeline;

static bool take_chunk(Pipeline *pipeline, Chunk *chunk) {
    int fd = stream_plain_descriptor(pipeline->stream);
    pthread_mutex_lock(&pipeline->taking);
    bool available = !pipeline->exhausted && !pipeline->failed;
    uint64_t offset = pipeline->offset, before = pipeline->reported, file_size = stream_file_size(pipeline->stream);
    if (available) {
        chunk->number = pipeline->taken++;
        pipeline->offset += CHUNK_SIZE;
        if (fd < 0) chunk->size = stream_read(pipeline->stream, chunk->bytes, CHUNK_SIZE);
        pipeline->exhausted = fd < 0 ? chunk->size < CHUNK_SIZE : pipeline->offset >= file_size;
        pipeline->reported = pipeline->exhausted ? file_size
                             : fd < 0            ? stream_file_position(pipeline->stream)
                                                 : pipeline->offset;
    }
    uint64_t advance = pipeline->reported - before;
    pthread_mutex_unlock(&pipeline->taking);
    TRY(available);
    progress_add(pipeline->options->progress, advance);
    if (fd >= 0) {
        ssize_t size = read_at(fd, chunk->bytes, CHUNK_SIZE, (off_t)offset);
        chunk->damage = size < 0 ? strerror(errno) : NULL;
        chunk->size = size < 0 ? 0 : (size_t)size;
    }
    chunk->bytes[chunk->size] = '\0';
    return true;
}

static bool parse_from_guess(EventParser *parser, Chunk *chunk) {
    batch_clear(&chunk->batch);
    chunk->guess = find_event_start((Str){chunk->bytes, chunk->size});
    if (!chunk->guess) return true;
    chunk->unused = str_between(chunk->guess, chunk->bytes + chunk->size);
    return parse_events(parser, &chunk->unused, false, &chunk->batch, &(Overrun){0}, &chunk->end);
}

// Parses the remainder with `more` after it, and keeps what is then left.
static bool continue_rest(Pipeline *pipeline, EventParser *parser, EventBatch *batch, Str more, bool is_last) {
    Arena *arena = &pipeline->assembler->builder->scratch;
    Buffer *rest = &pipeline->result->rest;
    bool closed = pipeline->result->end == EVENTS_CLOSED;
    if (closed && rest->count > LONGEST_TRAILER) return true;
    TRY(buffer_add(arena, rest, more) && vec_reserve(arena, rest, rest->count + JSON_SPLIT_PADDING));
    if (closed || (!is_last && rest->count < pipeline->awaited)) return true;
    memset(rest->items + rest->count, 0, JSON_SPLIT_PADDING);
    Str text = {rest->items, rest->count};
    batch_clear(batch);
    TRY(parse_events(parser, &text, is_last, batch, &pipeline->overrun, &pipeline->result->end));
    memmove(rest->items, text.data, text.length);
    rest->count = text.length;
    // Doubling keeps the time linear in the length of an event that spans many chunks.
    pipeline->awaited = text.length > CHUNK_SIZE ? min_size(2 * text.length, MIB(LONGEST_EVENT_MIB) + 1) : 0;
    return assemble_batch(pipeline->assembler, parser, batch);
}

static bool assemble_chunk(Pipeline *pipeline, EventParser *parser, EventBatch *seam, const Chunk *chunk) {
    EventListEnd *result = pipeline->result;
    if (!result->damage) result->damage = chunk->damage;
    if (result->damage) return true;
    result->content_size += chunk->size;
    const char *end = chunk->bytes + chunk->size, *guess = chunk->guess ? chunk->guess : end;
    TRY(continue_rest(pipeline, parser, seam, str_between(chunk->bytes, guess), false));
    if (guess == end) return true;
    if (result->end != EVENTS_BETWEEN) return continue_rest(pipeline, parser, seam, str_between(guess, end), false);
    result->end = chunk->end;
    return assemble_batch(pipeline->assembler, parser, &chunk->batch) &&
           buffer_add(&pipeline->assembler->builder->scratch, &result->rest, chunk->unused);
}

static void announce(Pipeline *pipeline) {
    pthread_mutex_lock(&pipeline->assembling);
    pthread_cond_broadcast(&pipeline->turned);
    pthread_mutex_unlock(&pipeline->assembling);
}

static bool await_turn(Pipeline *pipeline, size_t number) {
    pthread_mutex_lock(&pipeline->assembling);
    while (pipeline->turn != number && !pipeline->failed) pthread_cond_wait(&pipeline->turned, &pipeline->assembling);
    pthread_mutex_unlock(&pipeline->assembling);
    return !pipeline->failed;
}

static bool work_through_chunks(Pipeline *pipeline, EventParser *parser) {
    Chunk chunks[CHUNKS_PER_THREAD] = {0};
    EventBatch seam = {0};
    size_t oldest = 0, waiting = 0;
    for (bool more = true; more || waiting;) {
        bool is_ready = waiting && pipeline->turn == chunks[oldest].number;
        if (more && !is_ready && waiting < CHUNKS_PER_THREAD && !(waiting && event_parser_is_full(parser))) {
            if (waiting == 0) {
                oldest = 0;
                if (event_parser_is_full(parser)) event_parser_forget(parser);
            }
            Chunk *chunk = &chunks[(oldest + waiting) % CHUNKS_PER_THREAD];
            if (!chunk->bytes) TRY(chunk->bytes = arena_new(&parser->arena, char, CHUNK_SIZE + JSON_SPLIT_PADDING));
            more = take_chunk(pipeline, chunk);
            if (more) TRY(parse_from_guess(parser, chunk));
            waiting += more;
            continue;
        }
        TRY(await_turn(pipeline, chunks[oldest].number) && assemble_chunk(pipeline, parser, &seam, &chunks[oldest]));
        oldest = (oldest + 1) % CHUNKS_PER_THREAD;
        // With no chunk in hand, this thread can take its time over fresh memory and hold nobody up.
        Str upcoming[GROWING_TABLES] = {0};
        if (--waiting == 0) TRY(builder_foresee(pipeline->assembler->builder, upcoming));
        pipeline->turn++;
        announce(pipeline);
        for (size_t i = 0; i < GROWING_TABLES; i++) arena_prefault(upcoming[i].data, upcoming[i].length);
    }
    return true;
}

static bool run_thread(void *context, size_t index) {
    (void)index;
    Pipeline *pipeline = context;
    EventParser parser;
    event_parser_init(&parser, pipeline->assembler->is_foreign);
    bool done = work_through_chunks(pipeline, &parser);
    event_parser_free(&parser);
    if (!done) {
        pipeline->failed = true;
        announce(pipeline);
    }
    return done;
}

bool read_event_list(Stream *stream, Str first, uint64_t offset, const ReadOptions *options, Assembler *assembler,
                     EventListEnd *result) {
    *result = (EventListEnd){.content_size = offset};
    Pipeline pipeline = {.stream = stream,
                         .options = options,
                         .assembler = assembler,
                         .result = result,
                         .offset = offset,
                         .taking = PTHREAD_MUTEX_INITIALIZER,
                         .assembling = PTHREAD_MUTEX_INITIALIZER,
                         .turned = PTHREAD_COND_INITIALIZER};
    uint64_t likely_size = stream_file_size(stream) * (stream_plain_descriptor(stream) < 0 ? 16 : 1);
    size_t threads = min_size(options->threads, 1 + likely_size / CHUNK_SIZE / 2);
    EventParser parser;
    event_parser_init(&parser, assembler->is_foreign);
    EventBatch batch = {0};
    bool done = continue_rest(&pipeline, &parser, &batch, first, false) &&
                parallel_for(threads, threads, run_thread, &pipeline) &&
                continue_rest(&pipeline, &parser, &batch, STR(""), true);
    event_parser_free(&parser);
    if (!result->damage) result->damage = stream_damage(stream);
    return done;
}
