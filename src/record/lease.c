#include "record/lease.h"

#include "base/clock.h"
#include "base/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define RETRY_PERIOD (3 * SECOND)

// Where sockets are forbidden, everyone samples: twice is better than not at all.
static bool is_taken(SamplerContext *sampling, const char *kind, Str subject) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *folder = sampling->subject->run_folder;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "stepscope-%" PRIx64 "-%.20s-%" PRIx64,
             hash_bytes(folder, strlen(folder)) ^ hash_bytes(host, strlen(host)), kind,
             hash_bytes(subject.data, subject.length));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return false;
    bool is_bound = bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    bool has_holder = !is_bound && errno == EADDRINUSE;
    if (!is_bound || !vec_push(&sampling->arena, &sampling->descriptors, fd)) close(fd);
    return has_holder;
}

bool hold_lease(SamplerContext *sampling, Lease *lease, const char *subject) {
    if (lease->is_held || sampling->now < lease->next_try) return lease->is_held;
    lease->next_try = sampling->now + RETRY_PERIOD;
    return lease->is_held = !sampling->subject->has_siblings || !is_taken(sampling, "", str(subject));
}

bool hold_shared(SamplerContext *sampling, SharedResource *shared, const char *kind) {
    if (shared->lease.is_held) return true;
    TRY(shared->identity && hold_lease(sampling, &shared->lease, shared->identity));
    if (sampling->subject->has_siblings && is_taken(sampling, kind, shared->name)) shared->name = shared->other_name;
    return true;
}
