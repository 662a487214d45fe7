// The calls behind stepscope.compat.smdebug: a run's model under smdebug's names. SageMaker's own output gets back the
// names that it came with, and any other source gets the nearest ones. docs/sagemaker.md has the table.
//
// Times are nanoseconds since 1970. An integer that is absent is -1, as in smdebug.
#pragma once

#include "library/call.h"

enum { ABSENT = -1 };

typedef struct {
    LibraryCall *call;
    Arena *arena; // freed after each capture
    Member *member;
    const Capture *capture;
    int64_t offset;  // added to a time of the capture, gives its date
    Interval window; // the dates that are asked for
    bool is_sagemaker;
    void *context;
} Visit;

typedef enum { VISIT_RANKS, VISIT_HOSTS } Visited;

// Visits those that have a part in the window which the options `start` and `end` give. With no run there are none.
bool visit_captures(LibraryCall *call, Visited which, bool (*work)(Visit *visit), void *context, Error *error);

bool is_sagemaker(const Member *member);
int64_t date_offset(const Run *run, const Member *member);

// smdebug counts in whole microseconds, unless its source has fractions.
static inline int64_t date_of(const Visit *visit, int64_t time) {
    int64_t date = add_capped(time, visit->offset);
    return visit->is_sagemaker ? date : date - date % 1000;
}

static inline Value or_absent(int64_t number) { return integer(number == UNKNOWN ? ABSENT : number); }
static inline Str host_name(const Member *member) { return member->host ? str(member->host) : STR("unknown"); }
