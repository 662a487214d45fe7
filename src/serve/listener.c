#include "serve/listener.h"

#include "base/numbers.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pwd.h>
#include <sys/random.h>
#include <unistd.h>

enum { USUAL_PORT_COUNT = 20 };

static bool make_token(Listener *listener, Error *error) {
    unsigned char bytes[sizeof listener->token / 2];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        return fail(error, "there is no randomness for a token: %s", strerror(errno));
    for (size_t i = 0; i < sizeof bytes; i++) snprintf(listener->token + 2 * i, 3, "%02x", bytes[i]);
    return true;
}

static bool listen_at(Listener *listener, const struct addrinfo *address) {
    int on = 1, off = 0;
    listener->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    TRY(listener->socket >= 0);
    setsockopt(listener->socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(listener->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (address->ai_family == AF_INET6) setsockopt(listener->socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(listener->socket, address->ai_addr, address->ai_addrlen) == 0 && listen(listener->socket, SOMAXCONN) == 0)
        return true;
    int cause = errno;
    close(listener->socket);
    listener->socket = -1;
    errno = cause;
    return false;
}

// Leaves the cause in errno as well.
static bool listen_on(Listener *listener, const char *host, int port, Error *error) {
    char service[16];
    struct addrinfo *addresses;
    snprintf(service, sizeof service, "%d", port);
    int code = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    errno = 0;
    if (code) return fail(error, "--host %s: %s", host, gai_strerror(code));
    for (const struct addrinfo *address = addresses; address && errno != EADDRINUSE; address = address->ai_next)
        if (listen_at(listener, address)) break;
    int cause = errno;
    freeaddrinfo(addresses);
    if (listener->socket >= 0) return true;
    if (cause == EADDRINUSE)
        error_set(error, "port %d is already in use; choose another with --port, or any free one with --port 0", port);
    else
        error_set(error, "cannot listen on %s, port %d: %s", host, port, strerror(cause));
    errno = cause;
    return false;
}

static bool try_port(Listener *listener, int port, Error *error) {
    if (listener->host) return listen_on(listener, listener->host, port, error);
    return listen_on(listener, "::", port, error) ||
           (errno != EADDRINUSE && listen_on(listener, "0.0.0.0", port, error));
}

static void learn_address(Listener *listener) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {0}};
    getsockname(listener->socket, &address.any, &(socklen_t){sizeof address});
    bool is_v4 = address.any.sa_family == AF_INET;
    listener->port = ntohs(is_v4 ? address.v4.sin_port : address.v6.sin6_port);
    listener->is_loopback =
        is_v4 ? ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&address.v6.sin6_addr);
}

bool listener_open(Listener *listener, bool wants_token, Error *error) {
    listener->socket = -1;
    if (gethostname(listener->machine, sizeof listener->machine - 1)) strcpy(listener->machine, "localhost");
    if (wants_token) TRY(make_token(listener, error));
    // Only a page that knows the token can then put the UI in a frame.
    listener->may_be_framed = wants_token && serves_a_notebook();
    bool may_move = listener->port == ANY_USUAL_PORT;
    for (int port = may_move ? USUAL_PORT : listener->port; !try_port(listener, port, error); port++)
        TRY(may_move && errno == EADDRINUSE && port < USUAL_PORT + USUAL_PORT_COUNT);
    *error = (Error){0};
    learn_address(listener);
    return true;
}

// A page from elsewhere can reach this server only through a name of its own that leads here, never through an
// address. The port may be any, since ssh can change it.
bool listener_knows_host(const Listener *listener, const char *host_header) {
    Str rest = str(host_header), machine = str(listener->machine);
    bool is_bracketed = str_starts(rest, "[");
    rest = str_skip(rest, is_bracketed);
    Str host = str_take(&rest, is_bracketed ? ']' : ':');
    char name[256];
    struct in6_addr address;
    TRY(host.length && host.length < sizeof name);
    snprintf(name, sizeof name, "%.*s", STR_ARGS(host));
    if (inet_pton(is_bracketed ? AF_INET6 : AF_INET, name, &address) == 1) return true;
    for (size_t i = 0; i < listener->allowed_hosts.count; i++)
        if (str_is_nocase(host, listener->allowed_hosts.items[i])) return true;
    return str_is_nocase(host, "localhost") || str_is_nocase(host, listener->machine) ||
           str_is_nocase(str_take(&machine, '.'), name) || (listener->host && str_is_nocase(host, listener->host));
}

// Takes as long whichever character is wrong.
bool listener_takes_token(const Listener *listener, const char *token) {
    if (!listener->token[0]) return true;
    TRY(token && strlen(token) == strlen(listener->token));
    volatile int difference = 0;
    for (size_t i = 0; listener->token[i]; i++) difference |= token[i] ^ listener->token[i];
    return difference == 0;
}

static const char *name_in_url(const Listener *listener) {
    return !listener->host || str_is_any(str(listener->host), "0.0.0.0 ::") ? listener->machine : listener->host;
}

static void print_address(FILE *out, const char *host, int port) {
    fprintf(out, strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
}

static void print_url_at(FILE *out, const Listener *listener, const char *host) {
    fputs("http://", out);
    print_address(out, host, listener->port);
    fprintf(out, "/%s%s\n", listener->token[0] ? "?token=" : "", listener->token);
}

void print_url(FILE *out, const Listener *listener) { print_url_at(out, listener, name_in_url(listener)); }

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

void print_way_in(FILE *out, const Listener *listener) {
    const char *login = submitting_host();
    Str connection = str(getenv("SSH_CONNECTION"));
    if (!login && !connection.length) return;
    const struct passwd *account = getpwuid(getuid());
    const char *user = account ? account->pw_name : "USER";
    fprintf(out, "From your own machine, forward the port:\n  ssh -L %d:", listener->port);
    print_address(out, listener->host ? listener->host : "127.0.0.1", listener->port);
    if (login) {
        if (strcmp(login, listener->machine) != 0) fprintf(out, " -J %s@%s", user, login[0] ? login : "LOGIN_NODE");
        fprintf(out, " %s@%s", user, listener->machine);
    } else {
        // The client's address and port come first, then the server's.
        str_take_word(&connection);
        str_take_word(&connection);
        Str server = str_take_word(&connection), port = str_take_word(&connection);
        if (port.length && !str_is(port, "22")) fprintf(out, " -p %.*s", STR_ARGS(port));
        fprintf(out, " %s@%.*s", user, STR_ARGS(server.length ? server : str(listener->machine)));
    }
    fputs("\nand open ", out);
    print_url_at(out, listener, "127.0.0.1");
}
