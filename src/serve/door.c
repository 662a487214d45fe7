#include "serve/door.h"

#include "base/numbers.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/random.h>
#include <unistd.h>

enum { USUAL_PORT_COUNT = 20 };

static bool make_token(Door *door, Error *error) {
    unsigned char bytes[sizeof door->token / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return fail(error, "there is no randomness for a token: %s", strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++) snprintf(door->token + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

static bool listen_at(Door *door, const struct addrinfo *address) {
    int on = 1, off = 0;
    door->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    TRY(door->socket >= 0);
    setsockopt(door->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(door->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (address->ai_family == AF_INET6) setsockopt(door->socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(door->socket, address->ai_addr, address->ai_addrlen) == 0 && listen(door->socket, SOMAXCONN) == 0)
        return true;
    int cause = errno;
    close(door->socket);
    door->socket = -1;
    errno = cause;
    return false;
}

// Leaves the cause in errno as well.
static bool listen_on(Door *door, const char *host, int port, Error *error) {
    char service[16];
    struct addrinfo *addresses;
    snprintf(service, sizeof service, "%d", port);
    int code = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    errno = 0;
    if (code) return fail(error, "--host %s: %s", host, gai_strerror(code));
    for (const struct addrinfo *address = addresses; address && errno != EADDRINUSE; address = address->ai_next)
        if (listen_at(door, address)) break;
    int cause = errno;
    freeaddrinfo(addresses);
    if (door->socket >= 0) return true;
    if (cause == EADDRINUSE)
        error_set(error, "port %d is already in use; choose another with --port, or any free one with --port 0", port);
    else
        error_set(error, "cannot listen on %s, port %d: %s", host, port, strerror(cause));
    errno = cause;
    return false;
}

static bool try_port(Door *door, int port, Error *error) {
    if (door->host) return listen_on(door, door->host, port, error);
    return listen_on(door, "::", port, error) || (errno != EADDRINUSE && listen_on(door, "0.0.0.0", port, error));
}

static void learn_address(Door *door) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    getsockname(door->socket, &address.any, &(socklen_t){sizeof address});
    bool is_v4 = address.any.sa_family == AF_INET;
    door->port = ntohs(is_v4 ? address.v4.sin_port : address.v6.sin6_port);
    door->is_loopback =
        is_v4 ? ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
}

bool door_open(Door *door, bool wants_token, Error *error) {
    door->socket = -1;
    if (gethostname(door->machine, sizeof door->machine - 1)) strcpy(door->machine, "localhost");
    if (wants_token) TRY(make_token(door, error));
    // Only a page that knows the token can then put the UI in a frame.
    door->may_be_framed = wants_token && serves_a_notebook();
    bool may_move = door->port == ANY_USUAL_PORT;
    for (int port = may_move ? USUAL_PORT : door->port; !try_port(door, port, error); port++)
        TRY(may_move && errno == EADDRINUSE && port < USUAL_PORT + USUAL_PORT_COUNT);
    *error = (Error){0};
    learn_address(door);
    return true;
}

// A page from elsewhere can reach this server only through a name of its own that leads here, never through an
// address. The port may be any, since ssh can change it.
bool door_knows_host(const Door *door, const char *host_header) {
    Str rest = str(host_header), machine = str(door->machine);
    bool is_bracketed = str_starts(rest, "[");
    rest = str_skip(rest, is_bracketed);
    Str host = str_take(&rest, is_bracketed ? ']' : ':');
    char name[256];
    struct in6_addr address;
    TRY(host.length && host.length < sizeof name);
    snprintf(name, sizeof name, "%.*s", STR_ARGS(host));
    if (inet_pton(is_bracketed ? AF_INET6 : AF_INET, name, &address) == 1) return true;
    for (size_t i = 0; i < door->allowed_hosts.count; i++)
        if (str_is_nocase(host, door->allowed_hosts.items[i])) return true;
    return str_is_nocase(host, "localhost") || str_is_nocase(host, door->machine) ||
           str_is_nocase(str_take(&machine, '.'), name) || (door->host && str_is_nocase(host, door->host));
}

// Takes as long whichever character is wrong.
bool door_takes_token(const Door *door, const char *token) {
    if (!door->token[0]) return true;
    TRY(token && strlen(token) == strlen(door->token));
    volatile int difference = 0;
    for (size_t i = 0; door->token[i]; i++) difference |= token[i] ^ door->token[i];
    return difference == 0;
}

static const char *name_in_url(const Door *door) {
    return !door->host || str_is_any(str(door->host), "0.0.0.0 ::") ? door->machine : door->host;
}

static void print_address(FILE *out, const char *host, int port) {
    fprintf(out, strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
}

static void print_url_at(FILE *out, const Door *door, const char *host) {
    fputs("http://", out);
    print_address(out, host, door->port);
    fprintf(out, "/%s%s\n", door->token[0] ? "?token=" : "", door->token);
}

void print_url(FILE *out, const Door *door) { print_url_at(out, door, name_in_url(door)); }

// NULL outside a batch job, and empty when the scheduler does not say.
static const char *submitting_host(void) {
    static const char *const schedulers[][2] = {{"SLURM_JOB_ID", "SLURM_SUBMIT_HOST"},
                                                {"PBS_JOBID", "PBS_O_HOST"},
                                                {"LSB_JOBID", "LSB_SUB_HOST"},
                                                {"SGE_TASK_ID", "SGE_O_HOST"}};
    for (size_t i = 0; i < COUNT_OF(schedulers); i++) {
        const char *host = getenv(schedulers[i][1]);
        if (getenv(schedulers[i][0])) return host ? host : "";
    }
    return NULL;
}

void print_way_in(FILE *out, const Door *door) {
    const char *login = submitting_host();
    Str connection = str(getenv("SSH_CONNECTION"));
    if (!login && !connection.length) return;
    const struct passwd *account = getpwuid(getuid());
    const char *user = account ? account->pw_name : "USER";
    fprintf(out, "From your own machine, forward the port:\n  ssh -L %d:", door->port);
    print_address(out, door->host ? door->host : "127.0.0.1", door->port);
    if (login) {
        if (strcmp(login, door->machine) != 0) fprintf(out, " -J %s@%s", user, login[0] ? login : "LOGIN_NODE");
        fprintf(out, " %s@%s", user, door->machine);
    } else {
        // The client's address and port come first, then the server's.
        str_take_word(&connection);
        str_take_word(&connection);
        Str server = str_take_word(&connection), port = str_take_word(&connection);
        if (port.length && !str_is(port, "22")) fprintf(out, " -p %.*s", STR_ARGS(port));
        fprintf(out, " %s@%.*s", user, STR_ARGS(server.length ? server : str(door->machine)));
    }
    fputs("\nand open ", out);
    print_url_at(out, door, "127.0.0.1");
}
