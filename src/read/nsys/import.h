// What the readers of an export's tables share, while one process becomes a capture. Events are given the names,
// categories and arguments that PyTorch's profiler gives them, so that they are classified and queried alike.
#pragma once

#include "model/builder.h"
#include "read/nsys/database.h"

typedef struct {
    Builder *builder;
    Arena *arena; // the builder's scratch
    Database *database;
    int64_t process;

    Interner texts; // of the table StringIds
    IntMap text_rows;
    Interner label_keys;
    U32Vec labels; // by key
    IntMap thread_tracks, stream_tracks;
    IntMap stream_devices; // a stream's id -> a track of that stream
    Buffer key, name, args;
    size_t bad_rows, unnamed_rows;
} NsysImport;

bool import_strings(NsysImport *import);
// With NULL data when there is no such string.
Str import_string(const NsysImport *import, int64_t id);

// NO_ROW unless a label has been remembered for `key`.
uint32_t import_known_label(const NsysImport *import, Str key);
// Makes a label from `name` and `args`, and remembers it.
bool import_label(NsysImport *import, Str key, const char *category, uint32_t *label);
// Empties `name` and `args` for the next label.
void import_start_label(NsysImport *import);

bool import_thread_track(NsysImport *import, int64_t global_thread, uint32_t *track);
bool import_stream_track(NsysImport *import, int64_t device, int64_t stream, uint32_t *track);

// Every scan of events asks for these columns first.
enum { COLUMN_OWNER, COLUMN_START, COLUMN_END, COLUMN_CORRELATION, COMMON_COLUMNS };

// False, and counted, for a row whose times make no sense.
bool import_has_times(NsysImport *import, DatabaseRow *row);
// `value` fills the label's one hole, if it is not UNKNOWN.
bool import_span(NsysImport *import, DatabaseRow *row, SpanRow span, int64_t value);

bool import_cuda(NsysImport *import);
bool import_nvtx(NsysImport *import);
