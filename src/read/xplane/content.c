#include "read/xplane/content.h"

#include "base/files.h"

bool content_open(Arena *arena, Stream *stream, Content *content) {
    enum { PIECE = 1 << 20 };
    *content = (Content){.fd = stream_plain_descriptor(stream), .size = stream_file_size(stream)};
    Buffer *memory = &content->memory;
    for (size_t count = PIECE; content->fd < 0 && count == PIECE; content->size = memory->count += count) {
        TRY(vec_reserve(arena, memory, memory->count + PIECE));
        count = stream_read(stream, memory->items + memory->count, PIECE);
    }
    return true;
}

bool content_read(Arena *arena, const Content *content, Extent extent, Buffer *buffer, Str *bytes) {
    size_t length = extent.end - extent.start;
    if (content->fd < 0) {
        *bytes = (Str){content->memory.items + extent.start, length};
        return true;
    }
    TRY(vec_reserve(arena, buffer, length + 1));
    ssize_t count = read_at(content->fd, buffer->items, length, (off_t)extent.start);
    *bytes = (Str){buffer->items, count < 0 ? 0 : (size_t)count};
    return true;
}

static bool refill(Scanner *scanner) {
    Extent next = scanner->rest;
    if (next.end - next.start > scanner->stride) next.end = next.start + scanner->stride;
    scanner->lacks_memory = !content_read(scanner->arena, scanner->content, next, &scanner->buffer, &scanner->window);
    return !scanner->lacks_memory;
}

bool scanner_next(Scanner *scanner, WireField *field, Extent *payload) {
    Extent *rest = &scanner->rest;
    TRY(rest->start < rest->end && (scanner->window.length >= LONGEST_WIRE_HEAD || refill(scanner)));
    size_t before = scanner->window.length;
    if (!wire_head(&scanner->window, field)) {
        scanner->is_broken = true;
        return false;
    }
    rest->start += before - scanner->window.length;
    uint64_t length = field->type == WIRE_BYTES ? field->value : 0;
    if (length > rest->end - rest->start) {
        length = rest->end - rest->start;
        scanner->is_broken = true;
    }
    *payload = (Extent){rest->start, rest->start + length};
    rest->start += length;
    return wire_take(&scanner->window, length < scanner->window.length ? length : scanner->window.length);
}
