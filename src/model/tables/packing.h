// Flat bytes for values that pass between processes of one build. Both sides remember a failure, so a caller checks
// once, at the end.
#pragma once

#include "model/tables/table.h"

typedef struct {
    Arena arena;
    Buffer bytes;
    bool failed; // memory ran out
} Packer;

void pack_bytes(Packer *packer, const void *bytes, size_t size);
void pack_integer(Packer *packer, int64_t value);
// For a struct with no pointers.
#define pack_value(packer, value) pack_bytes(packer, &(value), sizeof(value))
// Bytes with their length. A Str with NULL data comes back so.
void pack_str(Packer *packer, Str text);
#define pack_vec(packer, vec) pack_str(packer, (Str){(const char *)(vec)->items, (vec)->count * sizeof *(vec)->items})
// Of any view: only the number of columns has to be known on the other side.
void pack_table(Packer *packer, const Table *table);

// Ends the bytes with their checksum.
bool pack_seal(Packer *packer);

typedef struct {
    Str rest;
    bool failed; // the bytes are damaged, or memory ran out; all that is unpacked afterwards is empty
} Unpacker;

// Has failed already unless the checksum is right.
Unpacker unpack_sealed(Str bytes);

void unpack_bytes(Unpacker *unpacker, void *bytes, size_t size);
int64_t unpack_integer(Unpacker *unpacker);
// The number of things that follow, each of which takes at least a byte.
size_t unpack_count(Unpacker *unpacker);
#define unpack_value(unpacker, value) unpack_bytes(unpacker, &(value), sizeof(value))
// Points into the packed bytes.
Str unpack_str(Unpacker *unpacker);
// A copy, or NULL for what was NULL.
const char *unpack_text(Unpacker *unpacker, Arena *arena);
void *unpack_items(Unpacker *unpacker, Arena *arena, size_t item_size, size_t *count);
#define unpack_vec(unpacker, arena, vec)                                                                               \
    ((vec)->items = unpack_items(unpacker, arena, sizeof *(vec)->items, &(vec)->count), (vec)->capacity = (vec)->count)
// Adds the rows to a table that has its columns.
void unpack_table(Unpacker *unpacker, Table *table);

static inline bool unpacked_whole(const Unpacker *unpacker) { return !unpacker->failed && !unpacker->rest.length; }
