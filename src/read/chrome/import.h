// Brings a trace that another tool than PyTorch wrote into a capture, which may hold other files too.
//
// In these traces an event's meaning depends on its track's name, which a record anywhere in the file gives. So the
// file is read whole first, and then each distinct pair of label and track is classified once.
#pragma once

#include "read/reader.h"

typedef struct {
    Capture capture;   // unfinished: its spans are in the file's order
    int64_t base_time; // nanoseconds since 1970 that its times count from; UNKNOWN when it does not say
} ForeignTrace;

// Whatever the result, free the trace's capture. Numbers in quotes in the arguments `*_num` and `*id` become numbers,
// and a begin with no end is dropped.
bool read_foreign_trace(const char *path, const ReadOptions *options, ForeignTrace *trace, Error *error);

// The text is NUL-terminated.
typedef struct {
    Str name, args; // the arguments have holes
    Str process_name, thread, thread_name;
} ForeignEvent;

// Where the events go, and what they are. The process's name becomes their category.
typedef struct {
    Kind kind;
    Role role;
    int64_t number;
    const char *number_arg; // takes the place of `number`
    Str process, thread;
    const char *thread_arg; // its value is appended to `thread`
    bool is_worker;
    int64_t device, stream;
    Str function, file; // of a Python call
    int64_t line;
    uint32_t tag; // the dialect's own note on the label
} Placement;

typedef struct {
    bool (*classify)(void *context, Arena *arena, const ForeignEvent *event, Placement *placement);
    void *context;
    int64_t shift; // added to each time
    U32Vec *tags;  // filled by label, in the builder's scratch; may be NULL
} Dialect;

bool import_trace(Builder *builder, const Capture *trace, const Dialect *dialect);
