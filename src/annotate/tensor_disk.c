#include "annotate/tensor_disk.h"

#include "annotate/process_log.h"
#include "annotate/tfevents.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/io/own_file.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "log/quota.h"
#include "log/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#define ROUND_PERIOD SECOND
#define MOST_WAITING_BYTES (INT64_C(2) << 30)
#define CLOSING_PATIENCE (10 * SECOND)
#define PATIENCE_FOR_A_BYTE 100

// These files stop before the logs would be thinned for their sake. A folder costs a block.
enum { PERCENT_OF_LIMIT = 35, FOLDER_BYTES = 4096 };

struct TensorDisk {
    Arena arena;
    const char *run_folder;
    int64_t workers;
    void (*collect)(void *context);
    void *context;
    pthread_t thread;
    Alarm alarm;
    PendingWrite *_Atomic newest; // of those that wait
    _Atomic int64_t waiting_bytes;
    atomic_bool has_warned;

    // The thread's own.
    int64_t limit, allowance;
    int64_t refused; // the least that has not fitted, or 0
    bool has_failed;
};

PendingWrite *pending_write_new(void) { return calloc(1, sizeof(PendingWrite)); }

void pending_write_free(PendingWrite *pending) {
    if (pending) arena_free(&pending->arena);
    free(pending);
}

static int64_t size_of(const PendingWrite *pending) { return (int64_t)(pending->events.count + pending->text.count); }

static void warn(TensorDisk *disk, const char *token, const char *cause) {
    if (atomic_exchange(&disk->has_warned, true)) return;
    char text[1024];
    snprintf(text, sizeof text, "some files of tensors are left out: %.900s", cause);
    if (!disk->run_folder) {
        dprintf(STDERR_FILENO, "stepscope: warning: %s\n", text);
        return;
    }
    warn_once(disk->run_folder, token, text);
    int length =
        snprintf(text, sizeof text, WARNING_TOPIC "%ctensors%clacks some files of tensors: %.900s", 0, 0, cause);
    process_write(&(Record){RECORD_NOTE, monotonic_ns(), .text = {text, (size_t)length}});
}

static bool take_room(TensorDisk *disk, int64_t wanted) {
    if (disk->limit == 0) return true;
    TRY(!disk->refused || wanted < disk->refused);
    if (wanted > disk->allowance) {
        FolderSize size = measure_run_folder(disk->run_folder);
        int64_t room = disk->limit - (size.agent_bytes <= disk->limit / 2 ? size.agent_bytes : 0);
        disk->allowance = (room / 100 * PERCENT_OF_LIMIT - (size.bytes - size.agent_bytes)) / disk->workers;
    }
    if (wanted > disk->allowance) {
        disk->refused = wanted;
        warn(disk, SIZE_WARNING_TOKEN,
             "they would take more than their part of --max-disk; raise it, or save fewer tensors");
        return false;
    }
    disk->allowance -= wanted;
    return true;
}

static bool append(const char *path, Str content) {
    int fd = move_high(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
    bool done = fd >= 0 && write_all(fd, content.data, content.length);
    return (fd < 0 || close(fd) == 0) && done;
}

static bool write_file(TensorDisk *disk, PendingWrite *pending, const char *path, Str content, bool appends) {
    const char *folder = text_copy(&pending->arena, path_folder(str(path)));
    // Never the run folder itself: one that was deleted stays so.
    if (folder && (!disk->run_folder || is_folder(disk->run_folder)) && make_folders(folder) &&
        (appends ? append(path, content) : publish_file(path, content, true)))
        return true;
    const char *cause = text_format(&pending->arena, "cannot write to %s: %s", path, strerror(errno));
    warn(disk, HOOK_WARNING_TOKEN, cause ? cause : "out of memory");
    return false;
}

static bool write_pending(TensorDisk *disk, PendingWrite *pending) {
    if (!pending->is_needed && !take_room(disk, size_of(pending) + (pending->appends ? 0 : FOLDER_BYTES))) return true;
    fill_checksums(&pending->events, !pending->appends);
    return (!pending->events_path ||
            write_file(disk, pending, pending->events_path, buffer_str(&pending->events), pending->appends)) &&
           (!pending->text_path || write_file(disk, pending, pending->text_path, buffer_str(&pending->text), false));
}

static void write_waiting(TensorDisk *disk) {
    PendingWrite *oldest = NULL;
    for (PendingWrite *pending = atomic_exchange(&disk->newest, NULL), *next; pending; pending = next) {
        next = pending->next;
        pending->next = oldest;
        oldest = pending;
    }
    for (PendingWrite *pending = oldest, *next; pending; pending = next) {
        next = pending->next;
        disk->has_failed = disk->has_failed || !write_pending(disk, pending);
        disk->waiting_bytes -= size_of(pending);
        pending_write_free(pending);
    }
}

static void *write_until_stopped(void *context) {
    TensorDisk *disk = context;
    disk->limit = disk->run_folder ? quota_of(disk->run_folder).limit : 0;
    for (bool running = true; running;) {
        running = alarm_sleep_until(&disk->alarm, monotonic_ns() + ROUND_PERIOD);
        disk->collect(disk->context);
        write_waiting(disk);
    }
    return NULL;
}

static void free_disk(TensorDisk *disk) {
    arena_free(&disk->arena);
    free(disk);
}

TensorDisk *tensor_disk_open(const char *run_folder, int64_t workers, void (*collect)(void *context), void *context) {
    TensorDisk *disk = malloc(sizeof *disk);
    if (!disk) return NULL;
    *disk = (TensorDisk){.workers = max_i64(workers, 1), .collect = collect, .context = context};
    alarm_init(&disk->alarm);
    if ((!run_folder || (disk->run_folder = text_copy(&disk->arena, str(run_folder)))) &&
        start_quiet_thread(&disk->thread, write_until_stopped, disk))
        return disk;
    free_disk(disk);
    return NULL;
}

void tensor_disk_send(TensorDisk *disk, PendingWrite *pending) {
    if (disk->waiting_bytes > MOST_WAITING_BYTES && !pending->is_needed) {
        warn(disk, HOOK_WARNING_TOKEN, "the disk cannot write them fast enough; save tensors less often");
        pending_write_free(pending);
        return;
    }
    bool is_urgent = !pending->appends;
    disk->waiting_bytes += size_of(pending);
    pending->next = disk->newest;
    while (!atomic_compare_exchange_weak(&disk->newest, &pending->next, pending)) {
    }
    if (is_urgent) alarm_wake(&disk->alarm);
}

bool tensor_disk_close(TensorDisk *disk) {
    int64_t patience = CLOSING_PATIENCE + PATIENCE_FOR_A_BYTE * disk->waiting_bytes;
    alarm_stop(&disk->alarm);
    TRY(join_or_detach(disk->thread, patience));
    free_disk(disk);
    return true;
}
