// How much of the user's own text a run holds. Everything in this folder uses libc alone.
#pragma once

typedef enum {
    TEXT_UNFILTERED, // recorded before there was an allow-list, or not by us: it is filtered as it is read
    TEXT_FILTERED,   // only what the allow-list lets through
    TEXT_KEPT,       // all but what looks like a secret, as --keep-text asks
} TextPolicy;

#define REDACTED "***"
