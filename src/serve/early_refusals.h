// libevent refuses a request that is malformed, or too large to read, before the server sees it. Its page names no
// limit, and version 2.1 has no hook for another. So each connection's output is watched for such a reply.
#pragma once

#include "base/input_limits.h"

#include <event2/http.h>

#define BODY_TOO_LARGE "The body is over " THE_LIMIT(LARGEST_REQUEST_BODY_KIB, "KiB") ".\n"

void explain_early_refusals(struct evhttp *http);

// The reason phrase for a reply of the server's own, which tells it from libevent's. NULL stands for the usual one.
const char *own_reason_phrase(int status);
