// Preloaded, it stands in for a file system that has stopped answering: once the file $DEAD_DISK_SWITCH exists, a
// write to anything under $DEAD_DISK, or a listing of it, never returns.
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void hang_if_dead(const char *path) {
    const char *disk = getenv("DEAD_DISK"), *marker = getenv("DEAD_DISK_SWITCH");
    while (disk && marker && strncmp(path, disk, strlen(disk)) == 0 && access(marker, F_OK) == 0) sleep(1);
}

static void find_next(const char *name, void *function) {
    void *address = dlsym(RTLD_NEXT, name);
    memcpy(function, (void *)&address, sizeof address);
}

ssize_t write(int fd, const void *buf, size_t n) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0) hang_if_dead(path);
    ssize_t (*next)(int, const void *, size_t);
    find_next("write", (void *)&next);
    return next(fd, buf, n);
}

DIR *opendir(const char *name) {
    hang_if_dead(name);
    DIR *(*next)(const char *);
    find_next("opendir", (void *)&next);
    return next(name);
}
