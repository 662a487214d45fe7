// What the name of a file in SageMaker Debugger's profiler output says of it.
#pragma once

#include "read/python/segment.h"

typedef enum {
    FILE_OTHER,
    FILE_END_MARKER,
    FILE_SYSTEM,
    // In the order in which they are read.
    FILE_PYTHON_TIMELINE,
    FILE_MODEL_TIMELINE,
    FILE_HOROVOD_TIMELINE,
    FILE_DATA_PARALLEL_TIMELINE,
    FILE_TENSORFLOW_TRACE,
    FILE_PYTHON_PROFILE,
} FileKind;

// Where a Python profile starts or ends, in smdebug's words.
typedef struct {
    Str mode, phase;
    int64_t step; // or UNKNOWN
} SegmentEnd;

typedef struct {
    const char *path;
    FileKind kind;
    Str node;           // "<rank or pid>-<host>", or either alone
    int64_t time;       // nanoseconds since 1970: a system file's minute, a timeline's end, a trace's start; or UNKNOWN
    bool is_open;       // still being written
    Segment segment;    // of a Python profile; of a TensorFlow trace, only the step
    SegmentEnd ends[2]; // of a Python profile; empty under the names from before the first release
    int64_t trace_end;
} TreeFile;

// `path` should be absolute, as the folders above a file describe it. The result's text is in the arena.
bool describe_file(Arena *arena, const char *path, TreeFile *file);

// UNKNOWN, or empty, for the half that a node's name lacks.
int64_t node_number(Str node);
Str node_host(Str node);
