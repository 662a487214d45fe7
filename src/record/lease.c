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
static bool is_taken(Gauge *gauge, const char *kind, Str subject) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    const char *folder = gauge->subject->run_folder;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "stepscope-%" PRIx64 "-%.20s-%" PRIx64,
             hash_bytes(folder, strlen(folder)) ^ hash_bytes(host, strlen(host)), kind,
             hash_bytes(subject.data, subject.length));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return false;
    bool is_bound = bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    bool has_holder = !is_bound && errno == EADDRINUSE;
    if (!is_bound || !vec_push(&gauge->arena, &gauge->descriptors, fd)) close(fd);
    return has_holder;
}

bool hold_lease(Gauge *gauge, Lease *lease, const char *subject) {
    if (lease->is_held || gauge->now < lease->next_try) return lease->is_held;
    lease->next_try = gauge->now + RETRY_PERIOD;
    return lease->is_held = !gauge->subject->has_siblings || !is_taken(gauge, "", str(subject));
}

bool hold_shared(Gauge *gauge, Shared *shared, const char *kind) {
    if (shared->lease.is_held) return true;
    TRY(shared->identity && hold_lease(gauge, &shared->lease, shared->identity));
    if (gauge->subject->has_siblings && is_taken(gauge, kind, shared->name)) shared->name = shared->other_name;
    return true;
}
