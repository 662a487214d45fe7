// Preloaded, it makes the $FAULT_AT-th call of one kind fail, in the programs named $FAULT_PROGRAM. $FAULT is:
//   allocation   one allocation fails
//   write        one call that changes something under $FAULT_FOLDER fails
//   full         that call and all later ones fail, and the first write is cut short
//   kill         the process is killed at that call, after half of a write
// With $FAULT_SITES, each such call appends a line to that file: its number, and a name for the place that it came
// from.
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

typedef enum { NONE, ALLOCATION, WRITE, FULL, KILL } Fault;

static Fault fault;
static long fault_at, sites = -1;
static const char *folder;
static atomic_long calls;

__attribute__((constructor)) static void start(void) {
    static const char *const names[] = {"", "allocation", "write", "full", "kill"};
    const char *name = getenv("FAULT"), *program = getenv("FAULT_PROGRAM"), *at = getenv("FAULT_AT"),
               *path = getenv("FAULT_SITES");
    if (!name || !program || strcmp(program, program_invocation_short_name) != 0) return;
    fault_at = at ? strtol(at, NULL, 10) : LONG_MAX;
    folder = getenv("FAULT_FOLDER");
    if (path) sites = syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (path) backtrace(&(void *){NULL}, 1); // the first call allocates
    for (Fault kind = ALLOCATION; kind <= KILL; kind++)
        if (!strcmp(name, names[kind])) fault = kind;
}

// An address's place in its page is the same in every process.
static void note_site(long number) {
    void *callers[8];
    char line[64];
    uint64_t site = 0;
    for (int i = backtrace(callers, sizeof callers / sizeof *callers); i--;)
        site = site * 4099 + ((uintptr_t)callers[i] & 0xFFF);
    syscall(SYS_write, sites, line, snprintf(line, sizeof line, "%ld %lx\n", number, site));
}

static bool is_due(int cause) {
    long number = ++calls;
    if (sites >= 0) note_site(number);
    if (number != fault_at && (fault != FULL || number < fault_at)) return false;
    errno = cause;
    return true;
}

static bool allocation_fails(void) { return fault == ALLOCATION && is_due(ENOMEM); }

void *malloc(size_t size) { return allocation_fails() ? NULL : __libc_malloc(size); }
void *calloc(size_t nmemb, size_t size) { return allocation_fails() ? NULL : __libc_calloc(nmemb, size); }
void *realloc(void *ptr, size_t size) { return allocation_fails() ? NULL : __libc_realloc(ptr, size); }

static bool is_watched(const char *path) {
    return fault >= WRITE && folder && (path[0] != '/' || strncmp(path, folder, strlen(folder)) == 0);
}

static bool change_fails(const char *path) {
    if (!is_watched(path) || !is_due(ENOSPC)) return false;
    if (fault == KILL) raise(SIGKILL);
    return true;
}

// How many bytes to write, or -1.
static ssize_t room_for(int fd, const void *bytes, size_t size) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fault < WRITE || readlink(link, path, sizeof path - 1) <= 0 || path[0] != '/' || !is_watched(path) ||
        !is_due(ENOSPC))
        return (ssize_t)size;
    if (fault == KILL && syscall(SYS_write, fd, bytes, size / 2) >= 0) raise(SIGKILL);
    return fault == FULL && calls == fault_at && size > 1 ? (ssize_t)size / 2 : -1;
}

ssize_t write(int fd, const void *buf, size_t n) {
    ssize_t room = room_for(fd, buf, n);
    return room < 0 ? -1 : syscall(SYS_write, fd, buf, room);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset) {
    ssize_t room = room_for(fd, buf, n);
    return room < 0 ? -1 : syscall(SYS_pwrite64, fd, buf, room, offset);
}

int open(const char *file, int oflag, ...) {
    va_list rest;
    va_start(rest, oflag);
    mode_t mode = oflag & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return (oflag & O_CREAT) && change_fails(file) ? -1 : openat(AT_FDCWD, file, oflag, mode);
}

int mkostemp(char *template, int flags) { return change_fails(template) ? -1 : mkostemps(template, 0, flags); }
int mkdir(const char *path, mode_t mode) { return change_fails(path) ? -1 : mkdirat(AT_FDCWD, path, mode); }
int rename(const char *old, const char *new) { return change_fails(new) ? -1 : renameat(AT_FDCWD, old, AT_FDCWD, new); }
int link(const char *from, const char *to) { return change_fails(to) ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }
