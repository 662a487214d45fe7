#include "engine/ray/cluster.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/version.h"
#include "services/bridge.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

// On the socket, Python first says how many tasks may be under way. Then each task is a key, a length and its bytes,
// and each reply a length and its bytes, in the order of the tasks. Python hangs up to report a failure.
struct Cluster {
    pthread_mutex_t lock;
    char *address;
    ServiceSession *session; // NULL while there is no connection
    uint64_t window;
};

enum { PATIENCE_MS = 100 };

Cluster *cluster_new(const char *address) {
    Cluster *cluster = malloc(sizeof *cluster);
    if (cluster) *cluster = (Cluster){.lock = PTHREAD_MUTEX_INITIALIZER, .address = strdup(address)};
    if (!cluster || cluster->address) return cluster;
    free(cluster);
    return NULL;
}

// Ray cancels the tasks of a driver that has left.
static bool disconnect(Cluster *cluster, Error *error) {
    bool done = !cluster->session || finish_service(cluster->session, error);
    cluster->session = NULL;
    return done;
}

void cluster_free(Cluster *cluster) {
    if (!cluster) return;
    disconnect(cluster, &(Error){0});
    free(cluster->address);
    free(cluster);
}

static bool fail_with_cause(Cluster *cluster, Error *error) {
    if (disconnect(cluster, error)) error_set(error, "the connection to Ray was lost");
    return fail_within(error, "--ray");
}

static bool send_all(Cluster *cluster, const void *bytes, size_t size, Error *error) {
    for (Str rest = {bytes, size}; rest.length;) {
        ssize_t count = send(service_socket(cluster->session), rest.data, rest.length, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) return fail_with_cause(cluster, error);
        if (count > 0) rest = str_skip(rest, (size_t)count);
    }
    return true;
}

static bool receive_all(const Run *run, void *bytes, size_t size, Error *error) {
    Cluster *cluster = run->options.cluster;
    struct pollfd socket = {service_socket(cluster->session), POLLIN};
    for (size_t done = 0; done < size;) {
        if (run_is_overdue(run)) return fail(error, "the query ran past its time limit");
        if (poll(&socket, 1, PATIENCE_MS) <= 0) continue;
        ssize_t count = recv(socket.fd, (char *)bytes + done, size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR)) return fail_with_cause(cluster, error);
        if (count > 0) done += (size_t)count;
    }
    return true;
}

static bool connect_to_ray(const Run *run, Error *error) {
    Cluster *cluster = run->options.cluster;
    char executable[PATH_MAX] = "";
    if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0) executable[0] = '\0';
    json_t *arguments = json_pack("{s:s, s:s, s:s, s:s}", "address", cluster->address, "executable", executable,
                                  "version", stepscope_version, "build", stepscope_build);
    ServiceCall call = {.name = "ray_driver.serve", .arguments = arguments, .time_limit_ns = 10 * SECOND};
    cluster->session = start_service(&call, error);
    json_decref(arguments);
    if (!cluster->session) return fail_within(error, "--ray");
    return receive_all(run, &cluster->window, sizeof cluster->window, error);
}

static bool send_task(const Run *run, const ClusterStage *stage, size_t index, bool *is_sent, Error *error) {
    const Part *part = &stage->members[index].part;
    Packer task = {0};
    bool done = stage->describe(stage->context, index, &task, error);
    *is_sent = task.bytes.count > 0;
    if (done && *is_sent) {
        done = pack_seal(&task);
        // Tasks with one key go to one node, whose cache has the file.
        uint64_t head[] = {hash_bytes(part->path, strlen(part->path)) + (uint64_t)part->variant, task.bytes.count};
        done = done && send_all(run->options.cluster, head, sizeof head, error) &&
               send_all(run->options.cluster, task.bytes.items, task.bytes.count, error);
    }
    arena_free(&task.arena);
    return done;
}

static bool take_reply(Arena *arena, const Run *run, const ClusterStage *stage, size_t index, Error *error) {
    uint64_t size;
    TRY(receive_all(run, &size, sizeof size, error));
    char *bytes = arena_alloc(arena, size, 1);
    TRY(bytes && receive_all(run, bytes, size, error));
    Unpacker reply = unpack_sealed((Str){bytes, size});
    Str failure = unpack_str(&reply);
    if (failure.data) return fail(error, "%.*s", STR_ARGS(failure));
    bool is_taken = !reply.failed && stage->take(stage->context, index, &reply, error);
    if (reply.failed || (is_taken && reply.rest.length))
        return fail(error, "%s: a Ray worker's reply for it is damaged", stage->members[index].part.path);
    return is_taken;
}

static bool run_stage(Arena *arena, const Run *run, const ClusterStage *stage, Error *error) {
    Cluster *cluster = run->options.cluster;
    size_t count = stage->count, described = 0, under_way = 0;
    bool *is_sent = arena_new(arena, bool, count);
    TRY(is_sent && (cluster->session || connect_to_ray(run, error)));
    for (size_t index = 0; index < count; index++) {
        for (; described < count && (described == index || under_way < cluster->window); described++) {
            TRY(send_task(run, stage, described, &is_sent[described], error));
            under_way += is_sent[described];
        }
        Arena scratch = {0};
        bool done = is_sent[index] ? take_reply(&scratch, run, stage, index, error)
                                   : stage->take(stage->context, index, NULL, error);
        arena_free(&scratch);
        TRY(done);
        under_way -= is_sent[index];
    }
    return true;
}

bool cluster_map(const Run *run, const ClusterStage *stage, Error *error) {
    Cluster *cluster = run->options.cluster;
    Arena arena = {0};
    pthread_mutex_lock(&cluster->lock);
    bool done = run_stage(&arena, run, stage, error);
    // Replies that are still to come would be taken for the next stage's.
    if (!done) disconnect(cluster, &(Error){0});
    pthread_mutex_unlock(&cluster->lock);
    arena_free(&arena);
    return done;
}
