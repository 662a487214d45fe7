// A protobuf file of any size, read a piece at a time by any number of threads.
#pragma once

#include "base/io/stream.h"
#include "base/protobuf.h"

typedef struct {
    int fd; // -1 for a compressed file, whose content is all in `memory`
    Buffer memory;
    uint64_t size;
} Content;

typedef struct {
    uint64_t start, end;
} ByteRange;

bool content_open(Arena *arena, Stream *stream, Content *content);

// The result is in `buffer` or in the content, and is short if the file has shrunk.
bool content_read(Arena *arena, const Content *content, ByteRange extent, Buffer *buffer, Str *bytes);

// Walks the fields of one message without loading their payloads.
typedef struct {
    Arena *arena;
    const Content *content;
    ByteRange rest;
    size_t stride; // how much to read at a time
    Buffer buffer;
    Str window; // the first bytes of `rest`
    bool is_broken, lacks_memory;
} Scanner;

// False at the end, and at a broken field. A payload that runs past the end is cut there, and sets `is_broken` too.
bool scanner_next(Scanner *scanner, WireField *field, ByteRange *payload);
