#include "serve/early_refusals.h"

#include "base/text.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

static const struct {
    int status;
    const char *line_end, *own_phrase, *why;
} REFUSALS[] = {
    {HTTP_BADREQUEST, " 400 Bad Request\r\n", "Invalid Request",
     "The request is malformed, or its URL is longer than " THE_LIMIT(LONGEST_URL_KIB, "KiB") //
     ", or its headers are over " THE_LIMIT(LARGEST_REQUEST_HEAD_KIB, "KiB") ".\n"},
    {HTTP_ENTITYTOOLARGE, " 413 Request Entity Too Large\r\n", "Content Too Large", BODY_TOO_LARGE},
};

const char *own_reason_phrase(int status) {
    for (size_t i = 0; i < COUNT_OF(REFUSALS); i++)
        if (REFUSALS[i].status == status) return REFUSALS[i].own_phrase;
    return NULL;
}

// A reply's status line is written by itself. The connection closes after a refusal, so its output may stay frozen.
static void finish_refusal(struct evbuffer *output, const struct evbuffer_cb_info *change, void *unused) {
    (void)unused;
    struct evbuffer_iovec line;
    if (change->orig_size || evbuffer_peek(output, -1, NULL, &line, 1) != 1) return;
    for (size_t i = 0; i < COUNT_OF(REFUSALS); i++) {
        if (!str_ends((Str){line.iov_base, line.iov_len}, REFUSALS[i].line_end)) continue;
        if (evbuffer_add_printf(output,
                                "Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n"
                                "Content-Length: %zu\r\n\r\n%s",
                                strlen(REFUSALS[i].why), REFUSALS[i].why) > 0)
            evbuffer_freeze(output, 0);
        return;
    }
}

static struct bufferevent *watched_connection(struct event_base *base, void *unused) {
    (void)unused;
    struct bufferevent *connection = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (connection) evbuffer_add_cb(bufferevent_get_output(connection), finish_refusal, NULL);
    return connection;
}

void explain_early_refusals(struct evhttp *http) { evhttp_set_bevcb(http, watched_connection, NULL); }
