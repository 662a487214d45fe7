#include "log/reader.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <sys/stat.h>
#include <unistd.h>

bool log_reader_open(LogReader *reader, const char *path, Error *error) {
    *reader = (LogReader){.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), .position = sizeof(LogHeader)};
    LogHeader *header = &reader->header;
    struct stat status;
    ssize_t count =
        reader->fd >= 0 && fstat(reader->fd, &status) == 0 ? read_at(reader->fd, header, sizeof *header, 0) : -1;
    if (count < 0) return fail(error, "%s", strerror(errno));
    if (count < (ssize_t)sizeof *header) return fail(error, "it ends inside its header, at byte %zd", count);
    if (memcmp(header->magic, LOG_MAGIC, sizeof header->magic) != 0) return fail(error, "it is not a stepscope log");
    if (header->version > RUN_FORMAT_VERSION)
        return fail(error, "it has format version %u; upgrade stepscope to read it", header->version);
    reader->has_clocks = header->checksum == crc32_gzip_refl(0, (const uint8_t *)header + offsetof(LogHeader, wall_ns),
                                                             2 * sizeof(int64_t));
    reader->size = (uint64_t)status.st_size;
    return vec_reserve(&reader->arena, &reader->block, sizeof(BlockHeader) + LARGEST_BLOCK);
}

void log_reader_close(LogReader *reader) {
    if (reader->fd >= 0) close(reader->fd);
    arena_free(&reader->arena);
}

static bool read_block_at(LogReader *reader, uint64_t position) {
    BlockHeader header;
    TRY(read_at(reader->fd, &header, sizeof header, (off_t)position) == sizeof header);
    TRY(!memcmp(header.magic, BLOCK_MAGIC, sizeof header.magic) && header.length <= LARGEST_BLOCK);
    TRY(read_at(reader->fd, reader->block.items, header.length, (off_t)(position + sizeof header)) == header.length);
    uint32_t checksum = crc32_gzip_refl(0, (const uint8_t *)&header.length, sizeof header.length);
    TRY(header.checksum == crc32_gzip_refl(checksum, (const uint8_t *)reader->block.items, header.length));
    reader->rest = (Str){reader->block.items, header.length};
    reader->position = position + sizeof header + header.length;
    reader->time = 0;
    return true;
}

static bool find_block_after(LogReader *reader, uint64_t position) {
    char window[4096];
    for (position++; position < reader->size;) {
        ssize_t count = read_at(reader->fd, window, sizeof window, (off_t)position);
        TRY(count >= (ssize_t)sizeof(BlockHeader));
        const char *found = str_find((Str){window, (size_t)count}, BLOCK_MAGIC);
        position += found ? (size_t)(found - window) : (size_t)count - strlen(BLOCK_MAGIC);
        if (found && read_block_at(reader, position++)) return true;
    }
    return false;
}

static bool take_held_block(LogReader *reader) {
    TRY(reader->held_count);
    const HeldBlock *block = reader->held++;
    reader->held_count--;
    reader->rest = block->records;
    reader->time = 0;
    reader->follows_gap |= block->follows_gap;
    reader->is_in_digest = block->is_digest;
    return true;
}

bool log_read_block(LogReader *reader) {
    if (reader->held) return take_held_block(reader);
    uint64_t position = reader->position;
    TRY(position < reader->size && !reader->torn_at);
    if (read_block_at(reader, position)) return true;
    if (!find_block_after(reader, position)) {
        reader->torn_at = position;
        return false;
    }
    if (reader->damaged_blocks++ == 0) reader->first_damage = position;
    reader->follows_gap = true;
    return true;
}

static bool take_varint(Str *text, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < text->length && i < 10; i++) {
        *value |= (uint64_t)(text->data[i] & 0x7F) << (7 * i);
        if (text->data[i] & 0x80) continue;
        *text = str_skip(*text, i + 1);
        return true;
    }
    return false;
}

static bool take_signed(Str *text, int64_t *value) {
    uint64_t zigzag;
    TRY(take_varint(text, &zigzag));
    *value = (int64_t)(zigzag >> 1 ^ (0 - (zigzag & 1)));
    return true;
}

static bool take_record(LogReader *reader, Record *record) {
    *record = (Record){.kind = (uint8_t)reader->rest.data[0]};
    reader->rest = str_skip(reader->rest, 1);
    uint64_t length, count;
    int64_t delta, later_field;
    TRY(take_varint(&reader->rest, &length) && length <= reader->rest.length);
    Str body = {reader->rest.data, length};
    reader->rest = str_skip(reader->rest, length);
    TRY(take_signed(&body, &delta) && take_varint(&body, &count) &&
        !__builtin_add_overflow(reader->time, delta, &reader->time));
    for (size_t i = 0; i < count; i++)
        TRY(take_signed(&body, i < MOST_FIELDS ? &record->fields[record->field_count++] : &later_field));
    record->time = reader->time;
    record->text = body;
    return true;
}

bool record_lasts(const Record *record) {
    switch (record->kind) {
    case RECORD_CLOCK:
    case RECORD_BEGIN:
    case RECORD_END:
    case RECORD_SPAN:
    case RECORD_SAMPLE:
    case RECORD_READING:
    case RECORD_DEVICE_MARK:
    case RECORD_LOST:
    case RECORD_CALLBACK:
    case RECORD_TOKENS:
    case RECORD_SCALAR:
    case RECORD_FIGURES:
    case RECORD_DISPATCH: return false;
    default: return true;
    }
}

// What lasts moves up to the start. At the start itself, what ends there is gone and what begins there stays.
static bool survives_start(LogReader *reader, Record *record) {
    if (reader->is_in_digest) record->time = reader->time = 0;
    if (reader->start == 0 || record->time > reader->start) return true;
    bool begins = record->time == reader->start && (record->kind == RECORD_BEGIN || record->kind == RECORD_SPAN);
    record->time = reader->start;
    return begins || record_lasts(record);
}

bool log_read(LogReader *reader, Record *record) {
    reader->follows_gap = false;
    for (;;) {
        while (reader->rest.length == 0) TRY(log_read_block(reader));
        if (take_record(reader, record)) {
            if (survives_start(reader, record)) return true;
            continue;
        }
        if (reader->damaged_blocks++ == 0) reader->first_damage = reader->position;
        reader->follows_gap = true;
        reader->rest.length = 0;
    }
}
