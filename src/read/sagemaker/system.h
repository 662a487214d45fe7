// SageMaker's system metrics: a JSON object on each line.
#pragma once

#include "read/reader.h"

// Reads the files of one host. Start from a zeroed one with a builder.
typedef struct {
    Builder *builder;
    Interner heads; // what comes before the value, which is the same in all of a series' lines
    U32Vec series_of_head;
    Buffer middle; // what comes between the value and the time
    Buffer block, decoded;
    char last_stamp[24]; // a tick's lines share their time
    int64_t last_time;
    size_t bad_lines, foreign_lines;
} SystemReader;

bool is_system_record(Str line);

// Sets `damage` to what was skipped, which reads on from the file's name, or to NULL.
bool read_system_file(SystemReader *reader, const char *path, const char **damage, Error *error);
