#include "log/tail.h"

#include "base/hash.h"
#include "base/int_map.h"
#include "base/numbers.h"

#include <pthread.h>
#include <sys/stat.h>

typedef struct {
    Arena arena;
    const char *path;
    LogReader file;        // as it was when it was closed
    Buffer digest;         // the lasting records of the blocks that were forgotten
    VEC(HeldBlock) blocks; // the first is the digest
    int64_t start, steps;  // what has been forgotten
    bool is_current;
} Tail;

struct LogTails {
    Arena arena;
    pthread_mutex_t lock;
    IntMap rows; // by the path's hash, or the next free number after it
    VEC(Tail *) all;
};

LogTails *log_tails_new(void) {
    LogTails *tails = calloc(1, sizeof *tails);
    if (tails) pthread_mutex_init(&tails->lock, NULL);
    return tails;
}

void log_tails_free(LogTails *tails) {
    if (!tails) return;
    for (size_t i = 0; i < tails->all.count; i++) arena_free(&tails->all.items[i]->arena);
    arena_free(&tails->arena);
    pthread_mutex_destroy(&tails->lock);
    free(tails);
}

void log_tails_expire(LogTails *tails) {
    for (size_t i = 0; i < tails->all.count; i++) tails->all.items[i]->is_current = false;
}

static Tail *find(const LogTails *tails, const char *path, int64_t *key) {
    *key = (int64_t)(hash_bytes(path, strlen(path)) >> 2);
    for (uint32_t row; (row = int_map_get(&tails->rows, *key)) != NO_ROW; ++*key)
        if (!strcmp(tails->all.items[row]->path, path)) return tails->all.items[row];
    return NULL;
}

static Tail *find_or_add(LogTails *tails, const char *path) {
    int64_t key;
    Tail *tail = find(tails, path, &key);
    if (tail) return tail;
    bool done = (tail = arena_new(&tails->arena, Tail, 1)) && (tail->path = text_copy(&tails->arena, str(path))) &&
                vec_push(&tails->arena, &tails->all, tail) &&
                vec_push(&tail->arena, &tail->blocks, (HeldBlock){.is_digest = true}) &&
                int_map_put(&tails->arena, &tails->rows, key, (uint32_t)tails->all.count - 1);
    return done ? tail : NULL;
}

static LogReader reader_of(const HeldBlock *block) { return (LogReader){.fd = -1, .held = block, .held_count = 1}; }

static bool hold_block(Tail *tail, const LogReader *file) {
    HeldBlock block = {.records = {text_copy(&tail->arena, file->rest), file->rest.length},
                       .follows_gap = file->follows_gap};
    TRY(block.records.data);
    LogReader reader = reader_of(&block);
    for (Record record; log_read(&reader, &record);) block.latest = max_i64(block.latest, record.time);
    return vec_push(&tail->arena, &tail->blocks, block);
}

static bool read_news(Tail *tail, LogReader *file) {
    const LogReader *before = &tail->file;
    bool is_same_log = !memcmp(&file->header, &before->header, sizeof file->header) && file->size >= before->position;
    if (is_same_log && file->size == before->size) return true;
    if (is_same_log) {
        file->position = before->position;
        file->damaged_blocks = before->damaged_blocks;
        file->first_damage = before->first_damage;
    } else {
        arena_free(&tail->arena);
        *tail = (Tail){.path = tail->path};
        TRY(vec_push(&tail->arena, &tail->blocks, (HeldBlock){.is_digest = true}));
    }
    for (; log_read_block(file); file->follows_gap = false) TRY(hold_block(tail, file));
    tail->file = (LogReader){.fd = -1,
                             .header = file->header,
                             .has_clocks = file->has_clocks,
                             .position = file->position,
                             .size = file->size,
                             .damaged_blocks = file->damaged_blocks,
                             .first_damage = file->first_damage,
                             .torn_at = file->torn_at};
    return true;
}

// The file is opened anew each time, which is what makes NFS look for another host's writes.
static bool catch_up(Tail *tail, Error *error) {
    LogReader file;
    tail->is_current = log_reader_open(&file, tail->path, error) && read_news(tail, &file);
    log_reader_close(&file);
    return tail->is_current;
}

bool log_tail_open(LogTails *tails, const char *path, LogReader *reader, Error *error) {
    *reader = (LogReader){.fd = -1};
    pthread_mutex_lock(&tails->lock);
    Tail *tail = find_or_add(tails, path);
    pthread_mutex_unlock(&tails->lock);
    TRY(tail && (tail->is_current || catch_up(tail, error)));
    tail->blocks.items[0].records = buffer_str(&tail->digest);
    *reader = tail->file;
    reader->held = tail->blocks.items;
    reader->held_count = tail->blocks.count;
    reader->start = tail->start;
    reader->steps_before = tail->steps;
    LogHeader *header = &reader->header;
    if (header->monotonic_ns >= 0 && tail->start > header->monotonic_ns) {
        header->wall_ns = add_capped(header->wall_ns, tail->start - header->monotonic_ns);
        header->monotonic_ns = tail->start;
    }
    return true;
}

static bool digest_block(Tail *tail, const HeldBlock *block) {
    LogReader reader = reader_of(block);
    const char *from = block->records.data;
    for (Record record; log_read(&reader, &record); from = reader.rest.data)
        if (record_lasts(&record)) TRY(buffer_add(&tail->arena, &tail->digest, str_between(from, reader.rest.data)));
    arena_release(&tail->arena, (void *)block->records.data);
    return true;
}

bool log_tail_forget(LogTails *tails, const char *path, int64_t time, int64_t steps) {
    Tail *tail = find(tails, path, &(int64_t){0});
    if (!tail || time <= tail->start) return true;
    tail->start = time;
    tail->steps += steps;
    HeldBlock *first = tail->blocks.items + 1, *kept = first, *end = tail->blocks.items + tail->blocks.count;
    bool done = true;
    while (kept < end && kept->latest < time && done) done = digest_block(tail, kept++);
    memmove(first, kept, (size_t)(end - kept) * sizeof *kept);
    tail->blocks.count -= (size_t)(kept - first);
    return done;
}

bool log_tail_is_spent(LogTails *tails, const char *path) {
    const Tail *tail = find(tails, path, &(int64_t){0});
    struct stat status;
    return tail && tail->start && tail->blocks.count == 1 && stat(path, &status) == 0 &&
           (uint64_t)status.st_size == tail->file.size;
}
