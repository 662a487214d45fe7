// Where the server listens, who may come in, and how to tell the user the way.
#pragma once

#include "base/text.h"

#include <stdio.h>

enum { USUAL_PORT = 6116, ANY_USUAL_PORT = -1 };

typedef struct {
    const char *host;      // NULL for every interface
    int port;              // 0 lets the system choose; then the port that was taken
    TextVec allowed_hosts; // further names that a request may use
    char token[33];        // empty for none
    char machine[256];
    int socket;
    bool is_loopback;
    bool may_be_framed; // by a notebook, whose page has another origin
} Listener;

// Whether `%stepscope` started this process.
static inline bool serves_a_notebook(void) { return getenv("STEPSCOPE_PRIVATE_NOTEBOOK") != NULL; }

// The caller sets the first three members, and closes the socket.
bool listener_open(Listener *listener, bool wants_token, Error *error);

// Either may be NULL, which is refused.
bool listener_knows_host(const Listener *listener, const char *host_header);
bool listener_takes_token(const Listener *listener, const char *token);

void print_url(FILE *out, const Listener *listener);
// Under ssh or in a batch job, the command that forwards the port.
void print_way_in(FILE *out, const Listener *listener);
