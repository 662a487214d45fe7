#include "base/io/own_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HIGH_DESCRIPTOR = 200 };

OwnFile own_file(int fd) {
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 ? (OwnFile){fd, status.st_dev, status.st_ino} : NO_OWN_FILE;
}

int move_high(int fd) {
    int high = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high < 0) return fd;
    close(fd);
    return high;
}

int own_descriptor(OwnFile file) {
    OwnFile now = own_file(file.fd);
    return now.device == file.device && now.inode == file.inode ? now.fd : -1;
}

void own_file_close(OwnFile *file) {
    int fd = own_descriptor(*file);
    if (fd >= 0) close(fd);
    *file = NO_OWN_FILE;
}
