#include "engine/run/spill_file.h"

#include "base/files.h"
#include "model/cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

// The job that is being read may need the disk too.
enum { SHARE_OF_FREE_SPACE = 4 };
// Less than this is not worth a trip to the disk.
enum { SMALLEST_PARCEL = 256 };

struct Shelf {
    pthread_mutex_t lock;
    Arena arena;
    int fd;
    bool has_tried;
    uint64_t end, room;
};

Shelf *shelf_new(void) {
    Shelf *shelf = malloc(sizeof *shelf);
    if (shelf) *shelf = (Shelf){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
    return shelf;
}

void shelf_free(Shelf *shelf) {
    if (!shelf) return;
    if (shelf->fd >= 0) close(shelf->fd);
    arena_free(&shelf->arena);
    free(shelf);
}

// A file system in memory would save none.
static void open_in(Shelf *shelf, const char *folder) {
    struct statfs disk;
    struct rlimit limit; // passing it would raise a fatal signal
    if (!folder || statfs(folder, &disk) || disk.f_type == TMPFS_MAGIC || getrlimit(RLIMIT_FSIZE, &limit)) return;
    char *path = path_join(&shelf->arena, folder, "stepscope-XXXXXX");
    shelf->fd = path ? mkostemp(path, O_CLOEXEC) : -1;
    if (shelf->fd < 0) return;
    unlink(path);
    shelf->room = min_size(disk.f_bavail * (uint64_t)disk.f_bsize / SHARE_OF_FREE_SPACE, limit.rlim_cur);
}

// Called with the lock. Moves to where `size` more bytes can be written.
static bool find_place(Shelf *shelf, size_t size, size_t alignment, Parcel *place) {
    const char *folders[] = {getenv("TMPDIR"), "/tmp", "/var/tmp"};
    for (size_t i = 0; i < COUNT_OF(folders) && !shelf->has_tried && shelf->fd < 0; i++) open_in(shelf, folders[i]);
    shelf->has_tried = true;
    *place = (Parcel){.offset = (shelf->end + alignment - 1) / alignment * alignment, .size = size};
    TRY(place->offset + size <= shelf->room && lseek(shelf->fd, (off_t)place->offset, SEEK_SET) >= 0);
    shelf->end = place->offset + size;
    return true;
}

void shelf_put_capture(Shelf *shelf, const Capture *capture, Parcel *parcel) {
    pthread_mutex_lock(&shelf->lock);
    if (!find_place(shelf, cache_entry_size(capture), (size_t)sysconf(_SC_PAGESIZE), parcel) ||
        !cache_entry_write(shelf->fd, parcel->offset, capture))
        *parcel = (Parcel){0};
    pthread_mutex_unlock(&shelf->lock);
}

bool shelf_get_capture(const Shelf *shelf, Parcel parcel, Capture *capture) {
    return parcel.size && cache_entry_map(shelf->fd, (off_t)parcel.offset, parcel.size, parcel.offset, capture);
}

bool shelf_put(Shelf *shelf, const void *bytes, size_t size, Parcel *parcel) {
    *parcel = (Parcel){0};
    if (size == 0) return true;
    pthread_mutex_lock(&shelf->lock);
    bool is_written =
        size >= SMALLEST_PARCEL && find_place(shelf, size, 1, parcel) && write_all(shelf->fd, bytes, size);
    if (!is_written) *parcel = (Parcel){.bytes = text_copy(&shelf->arena, (Str){bytes, size}), .size = size};
    pthread_mutex_unlock(&shelf->lock);
    return is_written || parcel->bytes;
}

void *shelf_get(const Shelf *shelf, Parcel parcel, Arena *arena, Error *error) {
    void *bytes = arena_alloc(arena, parcel.size, 1);
    if (!bytes || !parcel.size) return bytes;
    if (parcel.bytes) return memcpy(bytes, parcel.bytes, parcel.size);
    if (read_at(shelf->fd, bytes, parcel.size, (off_t)parcel.offset) == (ssize_t)parcel.size) return bytes;
    error_set(error, "a temporary file cannot be read back");
    return NULL;
}
