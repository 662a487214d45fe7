#include "model/cache.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/version.h"

#include <fcntl.h>
#include <inttypes.h>
#include <isa-l/crc.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT_TABLE(member) +1 // NOLINT(bugprone-macro-parentheses)
enum { TABLE_COUNT = 0 CAPTURE_TABLES(COUNT_TABLE), PROBE_SIZE = 1 << 16 };

#define DEFAULT_CAP_MB 4096
#define MAGIC "stepscope cache"

// Tables follow the header in order, each padded to 8 bytes.
typedef struct {
    uint64_t checksum; // of all that follows it
    char magic[16];
    uint64_t name_hash; // so that an entry under another's name is a miss
    Facts facts;
    uint64_t counts[TABLE_COUNT];
} Header;

static size_t padded(size_t size) { return (size + 7) & ~(size_t)7; }

static uint64_t name_hash(const CacheKey *key) {
    Str name = path_name(str(key->path));
    return hash_bytes(name.data, name.length);
}

static bool cache_folder(char *folder, size_t size) {
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (base && base[0] == '/') return snprintf(folder, size, "%s/stepscope", base) < (int)size;
    return home && home[0] && snprintf(folder, size, "%s/.cache/stepscope", home) < (int)size;
}

static bool hash_ends(int fd, off_t size, int64_t hashes[2]) {
    char probe[PROBE_SIZE];
    for (int end = 0; end < 2; end++) {
        ssize_t count = read_at(fd, probe, sizeof probe, end && size > PROBE_SIZE ? size - PROBE_SIZE : 0);
        TRY(count >= 0);
        hashes[end] = (int64_t)hash_bytes(probe, (size_t)count);
    }
    return true;
}

CacheKey cache_key(const char *source, int64_t variant) {
    CacheKey key = {0};
    char real[PATH_MAX], folder[sizeof key.path - 64];
    struct stat status;
    int64_t ends[2];
    int fd = realpath(source, real) && cache_folder(folder, sizeof folder) ? open(real, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return key;
    if (fstat(fd, &status) == 0 && hash_ends(fd, status.st_size, ends)) {
        int64_t identity[] = {status.st_size,
                              status.st_mtim.tv_sec,
                              status.st_mtim.tv_nsec,
                              status.st_ctim.tv_sec,
                              status.st_ctim.tv_nsec,
                              ends[0],
                              ends[1],
                              variant,
                              (int64_t)hash_bytes(stepscope_build, strlen(stepscope_build))};
        snprintf(key.path, sizeof key.path, "%s/%016" PRIx64 "%016" PRIx64 ".capture", folder,
                 hash_bytes(real, strlen(real)), hash_bytes(identity, sizeof identity));
        key.source_size = (uint64_t)status.st_size;
    }
    close(fd);
    return key;
}

static uint32_t add_to_checksum(uint32_t checksum, const void *bytes, size_t size) {
    return size ? crc32_gzip_refl(checksum, bytes, size) : checksum;
}

// The checksum vouches for the rows: they were valid when this same build wrote them.
static bool adopt(const CacheKey *key, char *bytes, size_t size, Capture *capture) {
    const Header *header = (const Header *)(void *)bytes;
    TRY(!memcmp(header->magic, MAGIC, sizeof header->magic) && header->name_hash == name_hash(key));
    TRY(header->checksum == add_to_checksum(0, header->magic, size - offsetof(Header, magic)));
    *capture = (Capture){.mapping = bytes, .mapping_size = size, .facts = header->facts};
    size_t at = sizeof *header, index = 0;
#define ADOPT_TABLE(member)                                                                                            \
    capture->member.count = header->counts[index++];                                                                   \
    TRY(at <= size && capture->member.count <= (size - at) / sizeof *capture->member.items);                           \
    capture->member.items = (void *)(bytes + at);                                                                      \
    at += padded(capture->member.count * sizeof *capture->member.items);
    CAPTURE_TABLES(ADOPT_TABLE)
    return at == size;
}

bool cache_load(const CacheKey *key, Capture *capture) {
    int fd = open(key->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    TRY(fd >= 0);
    struct stat status;
    bool usable = fstat(fd, &status) == 0 && status.st_uid == geteuid() && (size_t)status.st_size >= sizeof(Header);
    void *bytes =
        usable ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0) : MAP_FAILED;
    if (bytes != MAP_FAILED) futimens(fd, NULL); // eviction goes by last use
    close(fd);
    TRY(bytes != MAP_FAILED);
    if (adopt(key, bytes, (size_t)status.st_size, capture)) return true;
    munmap(bytes, (size_t)status.st_size);
    *capture = (Capture){0};
    return false;
}

static bool write_table(int fd, const void *items, size_t size, uint32_t *checksum) {
    static const char zeros[8];
    *checksum = add_to_checksum(add_to_checksum(*checksum, items, size), zeros, padded(size) - size);
    return write_all(fd, items, size) && write_all(fd, zeros, padded(size) - size);
}

static bool write_entry(int fd, const CacheKey *key, const Capture *capture) {
    Header header = {.magic = MAGIC, .name_hash = name_hash(key), .facts = capture->facts};
    size_t index = 0;
#define NOTE_COUNT(member) header.counts[index++] = capture->member.count;
    CAPTURE_TABLES(NOTE_COUNT)
    uint32_t checksum = add_to_checksum(0, header.magic, sizeof header - offsetof(Header, magic));
    TRY(write_all(fd, &header, sizeof header));
#define WRITE_TABLE(member)                                                                                            \
    TRY(write_table(fd, capture->member.items, capture->member.count * sizeof *capture->member.items, &checksum));
    CAPTURE_TABLES(WRITE_TABLE)
    header.checksum = checksum;
    return pwrite(fd, &header.checksum, sizeof header.checksum, 0) == sizeof header.checksum;
}

typedef struct {
    const char *path;
    int64_t used_at, size;
} Entry;

static int compare_newest_first(const void *a, const void *b) {
    return COMPARE(((const Entry *)b)->used_at, ((const Entry *)a)->used_at);
}

static bool evict(Arena *arena, const char *folder, int64_t room) {
    TextVec names = {0};
    VEC(Entry) entries = {0};
    TRY(list_folder(arena, folder, &names));
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        const char *path = path_join(arena, folder, names.items[i]);
        if (!path || !strstr(names.items[i], ".capture") || lstat(path, &status)) continue;
        TRY(vec_push(arena, &entries,
                     (Entry){path, status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec, status.st_size}));
    }
    vec_sort(&entries, compare_newest_first);
    for (size_t i = 0; i < entries.count; i++) {
        room -= entries.items[i].size;
        if (room < 0) unlink(entries.items[i].path);
    }
    return true;
}

static int64_t cap_bytes(void) {
    int64_t cap_mb = parse_integer(str(getenv("STEPSCOPE_CACHE_MB")));
    return (cap_mb < 0 || cap_mb > INT32_MAX ? DEFAULT_CAP_MB : cap_mb) << 20;
}

void cache_trim(const CacheKey *key) {
    Arena arena = {0};
    const char *folder = text_copy(&arena, path_folder(str(key->path)));
    if (folder) evict(&arena, folder, cap_bytes());
    arena_free(&arena);
}

void cache_store(const CacheKey *key, const Capture *capture) {
    int64_t cap = cap_bytes();
    size_t size = capture_bytes(capture) + sizeof(Header) + (size_t)8 * TABLE_COUNT;
    struct rlimit limit; // passing it would raise a fatal signal
    if (!key->path[0] || size > (size_t)cap || (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)) return;
    Arena arena = {0};
    const char *folder = text_copy(&arena, path_folder(str(key->path)));
    char *draft = text_format(&arena, "%s.XXXXXX", key->path);
    int fd = folder && draft && make_folders(folder) ? mkostemp(draft, O_CLOEXEC) : -1;
    if (fd >= 0) {
        bool written = write_entry(fd, key, capture);
        if (close(fd) || !written || rename(draft, key->path)) unlink(draft);
        evict(&arena, folder, cap);
    }
    arena_free(&arena);
}
