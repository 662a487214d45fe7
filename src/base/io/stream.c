#include "base/io/stream.h"

#include "base/files.h"
#include "base/input_limits.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <isa-l/igzip_lib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>
#include <zstd_errors.h>

enum { INPUT_SIZE = 1 << 17, UNITS_SIZE = 1 << 15 };

typedef enum { PLAIN, GZIP, ZSTD } Compression;

struct Stream {
    int fd;
    uint64_t size, position, expanded;
    Compression compression;
    iconv_t from_utf16; // NULL for UTF-8
    const char *damage;
    bool ended;

    uint8_t input[INPUT_SIZE];
    size_t input_at, input_end;
    struct inflate_state gzip;
    ZSTD_DCtx *zstd;
    bool inside_frame;

    // Content that is ready before it was asked for: the bytes that showed the encoding, or transcoded text.
    char ready[2 * UNITS_SIZE];
    size_t ready_at, ready_end;
    char units[UNITS_SIZE]; // UTF-16; half of a character waits here for the rest
    size_t unit_bytes;
};

static size_t stop(Stream *stream, const char *damage, size_t produced) {
    stream->ended = true;
    if (!stream->damage) stream->damage = damage;
    return produced;
}

static size_t read_plain(Stream *stream, void *bytes, size_t size) {
    ssize_t count = read_at(stream->fd, bytes, size, (off_t)stream->position);
    if (count < 0) return stop(stream, strerror(errno), 0);
    stream->position += (size_t)count;
    return (size_t)count;
}

static bool has_input(Stream *stream) {
    if (stream->input_at == stream->input_end) {
        stream->input_at = 0;
        stream->input_end = read_plain(stream, stream->input, sizeof stream->input);
    }
    return stream->input_at < stream->input_end;
}

static size_t read_gzip(Stream *stream, char *bytes, size_t size) {
    struct inflate_state *state = &stream->gzip;
    size_t done = 0;
    while (done < size) {
        bool more = has_input(stream);
        if (!stream->inside_frame) {
            // Tape-style zero padding may follow the last member.
            if (!more || stream->input[stream->input_at] == 0) return stop(stream, NULL, done);
            isal_inflate_init(state);
            state->crc_flag = ISAL_GZIP;
            stream->inside_frame = true;
        }
        state->next_in = stream->input + stream->input_at;
        state->avail_in = (uint32_t)(stream->input_end - stream->input_at);
        state->next_out = (uint8_t *)bytes + done;
        state->avail_out = (uint32_t)min_size(size - done, 1 << 30);
        int result = isal_inflate(state);
        size_t produced = (size_t)((char *)state->next_out - (bytes + done));
        done += produced;
        stream->input_at = stream->input_end - state->avail_in;
        if (result == ISAL_INCORRECT_CHECKSUM) return stop(stream, "its gzip checksum is wrong", done);
        if (result < 0) return stop(stream, "its gzip data is damaged", done);
        if (state->block_state == ISAL_BLOCK_FINISH)
            stream->inside_frame = false;
        else if (!more && produced == 0)
            return stop(stream, "its gzip data is cut short", done);
    }
    return done;
}

static const char *describe_zstd_fault(size_t result) {
    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_memory_allocation: return "out of memory";
    case ZSTD_error_frameParameter_windowTooLarge:
        return "its zstd window is over " THE_LIMIT(LARGEST_ZSTD_WINDOW_MIB, "MiB") "; decompress it first";
    default: return "its zstd data is damaged";
    }
}

static size_t read_zstd(Stream *stream, char *bytes, size_t size) { // NOLINT(readability-non-const-parameter)
    ZSTD_outBuffer out = {.dst = bytes, .size = size};
    while (out.pos < size) {
        bool more = has_input(stream);
        if (!more && !stream->inside_frame) return stop(stream, NULL, out.pos);
        ZSTD_inBuffer in = {.src = stream->input, .size = stream->input_end, .pos = stream->input_at};
        size_t before = out.pos, result = ZSTD_decompressStream(stream->zstd, &out, &in);
        if (ZSTD_isError(result)) return stop(stream, describe_zstd_fault(result), out.pos);
        stream->input_at = in.pos;
        stream->inside_frame = result != 0;
        if (!more && stream->inside_frame && out.pos == before)
            return stop(stream, "its zstd data is cut short", out.pos);
    }
    return out.pos;
}

static size_t read_decompressed(Stream *stream, char *bytes, size_t size) {
    if (stream->ended) return 0;
    if (stream->compression == PLAIN) return read_plain(stream, bytes, size);
    uint64_t consumed = stream->position - (stream->input_end - stream->input_at);
    if (stream->expanded > MIB(FREE_EXPANSION_MIB) + MOST_EXPANSION * consumed)
        return stop(stream, "it expands beyond " THE_LIMIT(MOST_EXPANSION, "times its size") "; decompress it first",
                    0);
    size_t count = stream->compression == GZIP ? read_gzip(stream, bytes, size) : read_zstd(stream, bytes, size);
    stream->expanded += count;
    return count;
}

static void transcode(Stream *stream) {
    char *in = stream->units, *out = stream->ready;
    size_t room = sizeof stream->ready;
    while (iconv(stream->from_utf16, &in, &stream->unit_bytes, &out, &room) == (size_t)-1 && errno == EILSEQ) {
        // A lone surrogate spoils one character, not the file.
        size_t length = utf8_encode(0xFFFD, out);
        out += length, room -= length;
        in += 2, stream->unit_bytes -= 2;
    }
    memmove(stream->units, in, stream->unit_bytes);
    stream->ready_at = 0;
    stream->ready_end = (size_t)(out - stream->ready);
}

size_t stream_read(Stream *stream, char *bytes, size_t size) {
    size_t done = 0;
    for (;;) {
        size_t count = min_size(size - done, stream->ready_end - stream->ready_at);
        memcpy(bytes + done, stream->ready + stream->ready_at, count);
        stream->ready_at += count;
        done += count;
        if (done == size) return done;
        if (!stream->from_utf16) return done + read_decompressed(stream, bytes + done, size - done);
        count =
            read_decompressed(stream, stream->units + stream->unit_bytes, sizeof stream->units - stream->unit_bytes);
        if (count == 0) return done;
        stream->unit_bytes += count;
        transcode(stream);
    }
}

static bool detect_encoding(Stream *stream, Error *error) {
    const char *encoding = NULL;
    uint8_t first[4] = {0};
    size_t count = read_decompressed(stream, (char *)first, sizeof first);
    // Without a byte-order mark, JSON in UTF-16 shows by the zero bytes of its first two characters.
    if ((first[0] == 0xFF && first[1] == 0xFE) || (count == 4 && first[0] && !first[1] && first[2] && !first[3]))
        encoding = "UTF-16LE";
    if ((first[0] == 0xFE && first[1] == 0xFF) || (!first[0] && first[1] && !first[2] && first[3]))
        encoding = "UTF-16BE";
    if (!encoding) {
        memcpy(stream->ready, first, count);
        stream->ready_end = count;
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fail(error, "it is UTF-16, which this system cannot convert; save it as UTF-8");
    stream->from_utf16 = converter;
    memcpy(stream->units, first, count);
    stream->unit_bytes = count;
    transcode(stream);
    return true;
}

static bool start(Stream *stream, Error *error) {
    struct stat status;
    if (fstat(stream->fd, &status)) return fail(error, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return fail(error, "it is not a regular file; save it to one first");
    stream->size = (uint64_t)status.st_size;
    uint8_t magic[4] = {0};
    if (read_at(stream->fd, magic, sizeof magic, 0) < 0) return fail(error, "%s", strerror(errno));
    bool skippable_frame = (magic[0] & 0xF0) == 0x50 && !memcmp(magic + 1, "\x2A\x4D\x18", 3);
    if (magic[0] == 0x1F && magic[1] == 0x8B) stream->compression = GZIP;
    if (!memcmp(magic, "\x28\xB5\x2F\xFD", 4) || skippable_frame) {
        stream->compression = ZSTD;
        TRY(stream->zstd = ZSTD_createDCtx());
        ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax, __builtin_ctzl(MIB(LARGEST_ZSTD_WINDOW_MIB)));
    }
    return detect_encoding(stream, error);
}

bool stream_open(Arena *arena, const char *path, Stream **result, Error *error) {
    Stream *stream = arena_new(arena, Stream, 1);
    TRY(stream);
    // Non-blocking, so that a named pipe is refused rather than waited for.
    stream->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (stream->fd < 0) return fail(error, "%s", strerror(errno));
    if (!start(stream, error)) {
        stream_close(stream);
        return false;
    }
    *result = stream;
    return true;
}

void stream_close(Stream *stream) {
    if (stream->from_utf16) iconv_close(stream->from_utf16);
    ZSTD_freeDCtx(stream->zstd);
    close(stream->fd);
}

bool stream_read_rest(Arena *arena, Stream *stream, size_t most, Buffer *content) {
    enum { PIECE = 1 << 20 };
    for (size_t wanted = min_size(stream_file_size(stream) + 1, PIECE); content->count < most; wanted = PIECE) {
        wanted = min_size(wanted, most - content->count);
        TRY(vec_reserve(arena, content, content->count + wanted));
        size_t count = stream_read(stream, content->items + content->count, wanted);
        content->count += count;
        if (count < wanted) break;
    }
    return true;
}

const char *stream_damage(const Stream *stream) { return stream->damage; }

int stream_plain_descriptor(const Stream *stream) {
    return stream->compression == PLAIN && !stream->from_utf16 ? stream->fd : -1;
}

uint64_t stream_file_size(const Stream *stream) { return stream->size; }

uint64_t stream_file_position(const Stream *stream) { return stream->position; }
