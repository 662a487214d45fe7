// Reads a log record by record, a block at a time. It may still be being written, or be damaged anywhere.
#pragma once

#include "log/format.h"

typedef struct {
    Arena arena;
    int fd;
    LogHeader header;
    bool has_clocks; // the header's checksum holds
    uint64_t position, size;
    Buffer block;
    Str rest; // of the block
    int64_t time;

    bool follows_gap;               // the record just read is the first after damage
    uint64_t damaged_blocks;        // not counting a torn last one
    uint64_t first_damage, torn_at; // offsets; 0 for none
} LogReader;

// Close it even if opening failed.
bool log_reader_open(LogReader *reader, const char *path, Error *error);
void log_reader_close(LogReader *reader);

// False at the end. Fields beyond a record's own are 0, and its text lasts until the next call.
bool log_read(LogReader *reader, Record *record);
