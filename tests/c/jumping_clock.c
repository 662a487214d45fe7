// Preloaded, it sets the wall clock ahead by as many seconds as the file $CLOCK_JUMP says, whenever that exists.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    const char *path = clock_id == CLOCK_REALTIME ? getenv("CLOCK_JUMP") : NULL;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return result;
    char seconds[32] = "";
    if (read(fd, seconds, sizeof seconds - 1) > 0) tp->tv_sec += strtol(seconds, NULL, 10);
    close(fd);
    return result;
}
