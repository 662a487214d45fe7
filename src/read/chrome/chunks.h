// Reads an event list in chunks, on several threads.
//
// A thread takes the next chunk, guesses where its first event starts and parses from there. Chunks are then
// assembled in file order: the previous chunk's remainder and this one's head must come out as whole events, which
// proves the guess. If they do not, the chunk is parsed again from the remainder. Only taking a chunk from a
// compressed stream is serial, so inflation overlaps with parsing.
#pragma once

#include "base/io/stream.h"
#include "read/chrome/assembler.h"
#include "read/reader.h"

typedef struct {
    EventsEnd end;
    uint64_t content_size;
    Buffer rest; // what follows the list, or the event that was cut; in the builder's scratch
    const char *damage;
} EventListEnd;

// `first` is the text after the list's opening bracket that has already been taken from the stream, and `offset` is
// where that text ends in the content.
bool read_event_list(Stream *stream, Str first, uint64_t offset, const ReadOptions *options, Assembler *assembler,
                     EventListEnd *result);
