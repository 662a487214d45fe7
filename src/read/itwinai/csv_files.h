// The CSV files that itwinai wrote up to version 0.3.3. Each is told by its first line.
#pragma once

#include "base/io/stream.h"
#include "read/itwinai/profile_table.h"

#define CSV_SUBFOLDERS "epoch-time gpu-energy-data computation-data communication-data"

typedef enum { CSV_OTHER, CSV_EPOCHS, CSV_GPUS, CSV_PROFILE } CsvKind;

// What one file says of one strategy at one size.
typedef struct {
    CsvKind kind;
    const char *path, *strategy;
    int64_t workers, nodes; // either may be UNKNOWN
    Data epochs;            // in order, with the epoch's number as the step
    GpuUse gpus;
    ProfileTable profile;
} CsvPart;

typedef VEC(CsvPart) CsvParts;

typedef struct {
    size_t count, first_line;
} DamagedRows;

// Fails only when memory runs out.
bool find_csv_kind(Str head, CsvKind *kind);

// Fails unless the content is whole and within the limit.
bool read_study_file(Arena *arena, Stream *stream, Buffer *text, Error *error);

// Appends the file's parts, and counts the rows that it had to leave out.
bool parse_study_csv(Arena *arena, Str text, CsvParts *parts, DamagedRows *damaged_rows, Error *error);

// The files of one folder, or of its subfolders, belong together. `names` picks such folders; none means all.
bool add_csv_jobs(Study *study, const TextVec *paths, const TextVec *names);
