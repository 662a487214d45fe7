// Puts files of tensors on the disk from a thread of its own, within the run folder's limit.
#pragma once

#include "base/text.h"

typedef struct TensorDisk TensorDisk;

// Written in this order, and either both or neither. Each path may be NULL.
typedef struct PendingWrite {
    struct PendingWrite *next;
    Arena arena;
    const char *events_path, *text_path;
    Buffer events, text;
    bool appends;   // to a file of TensorBoard's; the others hold raw tensors
    bool is_needed; // to read what has been written, so it is exempt from the limit
} PendingWrite;

PendingWrite *pending_write_new(void);
void pending_write_free(PendingWrite *pending);

// `run_folder` may be NULL. `collect` is called on the thread before each round of writing.
TensorDisk *tensor_disk_open(const char *run_folder, int64_t workers, void (*collect)(void *context), void *context);
// Takes `pending` over. It never waits: when the disk is too far behind, the write is dropped with a warning.
void tensor_disk_send(TensorDisk *disk, PendingWrite *pending);
// False if the file system does not answer. The thread may then still call `collect`.
bool tensor_disk_close(TensorDisk *disk);
