// Reads a log record by record, a block at a time. It may still be being written, or be damaged anywhere.
#pragma once

#include "log/format.h"

// A block that is kept in memory; see log/tail.h.
typedef struct {
    Str records;
    int64_t latest; // of its records' times
    bool follows_gap;
    bool is_digest; // its records were picked out of others, and have lost their times
} HeldBlock;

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
    // When the blocks come from memory: those that are left, and where the log is taken to start.
    const HeldBlock *held;
    size_t held_count;
    bool is_in_digest;
    int64_t start, steps_before;
} LogReader;

// Close it even if opening failed.
bool log_reader_open(LogReader *reader, const char *path, Error *error);
void log_reader_close(LogReader *reader);

// False at the end. Fields beyond a record's own are 0, and its text lasts until the next call.
bool log_read(LogReader *reader, Record *record);

// Instead of log_read: leaves the next sound block's records in `rest`.
bool log_read_block(LogReader *reader);

// Whether a record still matters once its time has passed: it names something, or states a fact.
bool record_lasts(const Record *record);
