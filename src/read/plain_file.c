#include "read/plain_file.h"

#include "base/files.h"
#include "base/input_limits.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// 0, or why not.
static int read_if_plain(Arena *arena, int fd, size_t most_mib, Buffer *text) {
    struct stat status;
    if (fstat(fd, &status) != 0) return errno;
    if (!S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    if (most_mib != ANY_SIZE && (size_t)status.st_size > MIB(most_mib)) return EFBIG;
    return read_descriptor(arena, fd, text) ? 0 : errno;
}

bool read_plain_file(Arena *arena, const char *path, size_t most_mib, Buffer *text, Error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    int cause = fd < 0 ? errno : read_if_plain(arena, fd, most_mib, text);
    if (fd >= 0) close(fd);
    if (cause == EFBIG)
        error_set(error, "it is larger than the limit of %zu MiB", most_mib);
    else if (cause && cause != ENOMEM)
        error_set(error, "%s", cause == ESPIPE ? "it is not a plain file" : strerror(cause));
    errno = cause;
    return cause == 0;
}
