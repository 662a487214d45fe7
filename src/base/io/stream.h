// The content of a file as a stream: gzip and zstd are undone, and UTF-16 becomes UTF-8. All are told by content.
#pragma once

#include "base/text.h"

#include <stdint.h>

typedef struct Stream Stream;

// The stream lives in `arena`; close it before the arena is freed.
bool stream_open(Arena *arena, const char *path, Stream **stream, Error *error);
void stream_close(Stream *stream);

// Fills `bytes` unless the content ends first. Damage ends the content early: see stream_damage.
size_t stream_read(Stream *stream, char *bytes, size_t size);

// Appends the rest of the content, but stops once the buffer holds `most` bytes. False when memory runs out.
bool stream_read_rest(Arena *arena, Stream *stream, size_t most, Buffer *content);

// What stopped the stream before its proper end, or NULL.
const char *stream_damage(const Stream *stream);

// When content and file are the same bytes, a descriptor that threads may read at any offset. Else -1.
int stream_plain_descriptor(const Stream *stream);

uint64_t stream_file_size(const Stream *stream);
uint64_t stream_file_position(const Stream *stream);

// Content keeps its byte-order mark, so that its offsets are the file's.
static inline Str without_bom(Str content) { return str_skip(content, str_starts(content, "\xEF\xBB\xBF") ? 3 : 0); }
