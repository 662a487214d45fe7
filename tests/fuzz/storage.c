// The targets beneath the readers: compressed streams, the cache, and the tables that Ray workers send back.
#include "fuzz.h"

#include "base/files.h"
#include "base/io/stream.h"
#include "model/cache.h"
#include "model/tables/packing.h"
#include "render/tables.h"

#include <isa-l/crc.h>

static const char *read_in_pieces(Attempt *attempt, const char *path, size_t piece, Buffer *content) {
    enum { ENOUGH = 1 << 20 };
    Stream *stream;
    REQUIRE(stream_open(&attempt->arena, path, &stream, &(Error){0}));
    for (size_t count = piece; count == piece && content->count < ENOUGH; content->count += count) {
        REQUIRE(vec_reserve(&attempt->arena, content, content->count + piece));
        count = stream_read(stream, content->items + content->count, piece);
    }
    const char *damage = content->count < ENOUGH ? stream_damage(stream) : "it is too long to compare";
    stream_close(stream);
    return damage;
}

// A sound stream gives the same content, however it is asked for.
void fuzz_stream(Attempt *attempt) {
    const char *path = write_file(attempt, "file", attempt->input);
    Buffer large = {0}, small = {0};
    bool is_sound = !read_in_pieces(attempt, path, 1 << 16, &large);
    is_sound &= !read_in_pieces(attempt, path, 61 + attempt->input.length % 64, &small);
    REQUIRE(!is_sound || str_equal(buffer_str(&large), buffer_str(&small)));
}

static uint32_t add_table(uint32_t checksum, const void *items, size_t size) {
    return size ? crc32_gzip_refl(checksum, items, size) : checksum;
}

static uint32_t checksum_of_tables(const Capture *capture) {
    uint32_t checksum = 0;
#define ADD_TABLE(member)                                                                                              \
    REQUIRE(!capture->mapping || capture->member.count <= capture->mapping_size / sizeof *capture->member.items);      \
    checksum = add_table(checksum, capture->member.items, capture->member.count * sizeof *capture->member.items);
    CAPTURE_TABLES(ADD_TABLE)
    return checksum;
}

// Each three bytes of the input are a place in a true entry and what to put there, and a spare byte cuts its end off.
// The entry is then a miss or unchanged. With its checksum mended it may be wrong, but its tables lie inside it.
void fuzz_cache(Attempt *attempt) {
    const Member *member = sample_run()->members.items;
    const uint8_t *edits = (const uint8_t *)attempt->input.data;
    CacheKey key = cache_key(write_file(attempt, "source", STR("")), UNKNOWN);
    Buffer entry = {0};
    cache_store(&key, member->capture);
    REQUIRE(read_file(&attempt->arena, key.path, &entry));
    for (size_t i = 0; i + 2 < attempt->input.length; i += 3)
        entry.items[(size_t)(edits[i] | edits[i + 1] << 8) % entry.count] = (char)edits[i + 2];
    if (attempt->input.length % 3 == 1) entry.count -= entry.count * edits[attempt->input.length - 1] / 257;
    for (int is_mended = 0; is_mended < 2; is_mended++) {
        uint64_t checksum = crc32_gzip_refl(0, (uint8_t *)entry.items + sizeof checksum, entry.count - sizeof checksum);
        if (is_mended) memcpy(entry.items, &checksum, sizeof checksum);
        Capture loaded = {0};
        REQUIRE(publish_file(key.path, buffer_str(&entry), true));
        if (cache_load(&key, &loaded))
            REQUIRE(checksum_of_tables(&loaded) == checksum_of_tables(member->capture) || is_mended);
        capture_free(&loaded);
    }
}

void fuzz_packed_table(Attempt *attempt) {
    static const Column columns[] = {{"name", UNIT_TEXT}, {"calls", UNIT_COUNT}};
    Table table;
    table_init(&table, columns, COUNT_OF(columns));
    Unpacker unpacker = {.rest = attempt->input};
    unpack_table(&unpacker, &table);
    if (!unpacker.failed) REQUIRE(print_table_csv(attempt->sink, &table));
    table_free(&table);
}
