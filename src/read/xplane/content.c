#include "read/xplane/content.h"

#include "base/files.h"

bool content_open(Arena *arena, Stream *stream, Content *content) {
    *content = (Content){.fd = stream_plain_descriptor(stream), .size = stream_file_size(stream)};
    if (content->fd >= 0) return true;
    TRY(stream_read_rest(arena, stream, SIZE_MAX, &content->memory));
    content->size = content->memory.count;
    return true;
}

bool content_read(Arena *arena, const Content *content, ByteRange extent, Buffer *buffer, Str *bytes) {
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
    ByteRange next = scanner->rest;
    if (next.end - next.start > scanner->stride) next.end = next.start + scanner->stride;
    scanner->lacks_memory = !content_read(scanner->arena, scanner->content, next, &scanner->buffer, &scanner->window);
    return !scanner->lacks_memory;
}

bool scanner_next(Scanner *scanner, WireField *field, ByteRange *payload) {
    ByteRange *rest = &scanner->rest;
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
    *payload = (ByteRange){rest->start, rest->start + length};
    rest->start += length;
    return wire_take(&scanner->window, length < scanner->window.length ? length : scanner->window.length);
}
