#include "read/nsys/image.h"

#include "base/files.h"
#include "base/io/stream.h"
#include "model/cache.h"
#include "read/exporter.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER_SIZE = 100, CHUNK_SIZE = 1 << 18, UNPACKED_VARIANT = -1 };

// Each rank unpacks a smaller export for itself, in memory.
#define SMALL_EXPORT ((uint64_t)64 << 20)

bool is_sqlite_file(Str head) { return head.length >= HEADER_SIZE && !memcmp(head.data, "SQLite format 3", 16); }
bool is_nsys_report(Str head) { return str_starts(head, "NVIDIA Tegra Profiler Report"); }

static uint64_t big_endian(Str head, size_t at, size_t size) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) value = value << 8 | (unsigned char)head.data[at + i];
    return value;
}

size_t sqlite_page_size(Str head) {
    size_t size = is_sqlite_file(head) ? big_endian(head, 16, 2) : 0;
    return size == 1 ? 65536 : size >= 512 && !(size & (size - 1)) ? size : 0;
}

uint64_t sqlite_declared_size(Str head) {
    return is_sqlite_file(head) ? sqlite_page_size(head) * big_endian(head, 28, 4) : 0;
}

static bool map_descriptor(int fd, Image *image, Error *error) {
    struct stat status;
    if (fstat(fd, &status)) return fail(error, "%s", strerror(errno));
    if (status.st_size < HEADER_SIZE) return fail(error, "it holds no database");
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (bytes == MAP_FAILED) return fail(error, "%s", strerror(errno));
    image->bytes = bytes;
    image->size = (size_t)status.st_size;
    return true;
}

static bool map_path(const char *path, Image *image, Error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return fail(error, "%s", strerror(errno));
    bool done = map_descriptor(fd, image, error);
    close(fd);
    return done;
}

// Stops at the size that the header declares, so that a small file cannot fill the disk with what follows.
static bool unpack(Stream *stream, Buffer *chunk, int fd, Image *image, Error *error) {
    uint64_t declared = sqlite_declared_size(buffer_str(chunk)), written = 0;
    while (chunk->count && written <= declared) {
        if (!write_all(fd, chunk->items, chunk->count)) return fail(error, "cannot unpack it: %s", strerror(errno));
        written += chunk->count;
        chunk->count = stream_read(stream, chunk->items, CHUNK_SIZE);
    }
    if (stream_damage(stream)) snprintf(image->damage, sizeof image->damage, "%s", stream_damage(stream));
    return map_descriptor(fd, image, error);
}

// A new, empty file in the cache, or failing that among the temporary files.
static int open_draft(Arena *arena, const char *entry, char **draft) {
    const char *folder = entry ? text_copy(arena, path_folder(str(entry))) : NULL, *temporary = getenv("TMPDIR");
    *draft = folder && make_folders(folder) ? text_format(arena, "%s.XXXXXX", entry) : NULL;
    int fd = *draft ? mkostemp(*draft, O_CLOEXEC) : -1;
    if (fd >= 0) return fd;
    *draft = text_format(arena, "%s/stepscope-XXXXXX", temporary && temporary[0] ? temporary : "/tmp");
    return *draft ? mkostemp(*draft, O_CLOEXEC) : -1;
}

static bool open_through_cache(Arena *arena, const char *path, Stream *stream, Buffer *head, Image *image,
                               Error *error) {
    CacheKey key = cache_key(path, UNPACKED_VARIANT);
    const char *entry = key.path[0] ? text_format(arena, "%s.sqlite", key.path) : NULL;
    if (entry && map_path(entry, image, &(Error){0})) {
        utimensat(AT_FDCWD, entry, NULL, 0); // eviction goes by last use
        if (sqlite_declared_size((Str){(const char *)image->bytes, image->size}) == image->size) return true;
        image_close(image);
    }
    char *draft;
    int fd = open_draft(arena, entry, &draft);
    if (fd < 0) return fail(error, "cannot create a file to unpack it into: %s", strerror(errno));
    bool done = is_nsys_report(buffer_str(head))
                    ? export_with_nsys(arena, path, draft, error) && map_path(draft, image, error)
                    : unpack(stream, head, fd, image, error);
    close(fd);
    if (done && entry && !image->damage[0] && rename(draft, entry) == 0)
        cache_trim();
    else
        unlink(draft);
    return done;
}

static bool open_stream(Arena *arena, const char *path, Stream *stream, Image *image, Error *error) {
    Buffer head = {0};
    TRY(vec_reserve(arena, &head, CHUNK_SIZE));
    head.count = stream_read(stream, head.items, CHUNK_SIZE);
    bool is_report = is_nsys_report(buffer_str(&head)), is_plain = stream_plain_descriptor(stream) >= 0;
    if (is_report && !is_plain) return fail(error, "it is a compressed Nsight Systems report; decompress it first");
    if (is_plain && !is_report) return map_descriptor(stream_plain_descriptor(stream), image, error);
    int fd = is_report || sqlite_declared_size(buffer_str(&head)) > SMALL_EXPORT
                 ? -1
                 : memfd_create("stepscope-export", MFD_CLOEXEC);
    if (fd < 0) return open_through_cache(arena, path, stream, &head, image, error);
    bool done = unpack(stream, &head, fd, image, error);
    close(fd);
    return done;
}

bool image_open(const char *path, Image *image, Error *error) {
    *image = (Image){0};
    Arena arena = {0};
    Stream *stream;
    bool done = stream_open(&arena, path, &stream, error);
    if (done) {
        done = open_stream(&arena, path, stream, image, error);
        stream_close(stream);
    }
    arena_free(&arena);
    return done;
}

void image_close(Image *image) {
    if (image->bytes) munmap(image->bytes, image->size);
    *image = (Image){0};
}
