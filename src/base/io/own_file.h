// A descriptor of ours inside someone else's process. A program may close descriptors that it did not open, and the
// number may then come to mean one of its own files, which we must neither write nor close. Uses libc alone.
#pragma once

#include <sys/types.h>

typedef struct {
    int fd;
    dev_t device;
    ino_t inode;
} OwnFile;

#define NO_OWN_FILE ((OwnFile){.fd = -1})

// Notes which file `fd` is, if it is open.
OwnFile own_file(int fd);
// Moves a new descriptor far from the low numbers, which a job with a closed stdout would write to. Passes -1 on.
int move_high(int fd);
// The descriptor, or -1 once it is no longer that file.
int own_descriptor(OwnFile file);
void own_file_close(OwnFile *file);
