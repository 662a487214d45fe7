#include "read/sagemaker/system.h"

#include "base/io/stream.h"
#include "base/json/tokens.h"
#include "read/sagemaker/metrics.h"

#include <math.h>

enum { BLOCK_SIZE = 1 << 17 };

bool is_system_record(Str line) {
    return str_starts(line, "{") && json_member(line, "Type").length && json_member(line, "Value").length &&
           json_member(line, "Timestamp").length && json_member(line, "NodeId").length;
}

static bool find_series(SystemReader *reader, Str record, uint32_t *series) {
    Arena *arena = &reader->builder->scratch;
    Buffer *text = &reader->decoded;
    text->count = 0;
    TRY(json_decode(arena, text, json_member(record, "Name")));
    size_t split = text->count;
    TRY(json_decode(arena, text, json_member(record, "Dimension")));
    Str name = {text->items, split}, dimension = str_skip(buffer_str(text), split);
    const KnownMetric *known = metric_of_record(name, dimension);
    if (known)
        return builder_series(reader->builder, str(known->metric),
                              known->is_of_device || !name.length ? name : dimension, str(known->unit), series);
    Str type = json_unquoted(json_member(record, "Type"));
    StringId metric;
    TRY(builder_valid_string(reader->builder, dimension.length ? dimension : name.length ? name : type, &metric));
    const char *copy = text_copy(arena, capture_text(reader->builder->capture, metric));
    return copy && builder_series(reader->builder, str(copy), dimension.length ? name : STR(""), STR(""), series);
}

static bool add_reading(SystemReader *reader, uint32_t series, double value, int64_t time) {
    Capture *capture = reader->builder->capture;
    if (!isnan(value) && time >= 0 && time <= LATEST_TIME)
        return vec_push(&capture->arena, &capture->readings, (Reading){.time = time, .value = value, .series = series});
    reader->bad_lines++;
    return true;
}

// Takes any layout. Where it is SageMaker's own, later lines of the series can take the quick way.
static bool read_record(SystemReader *reader, Str line) {
    Builder *builder = reader->builder;
    line = str_trim(line);
    if (line.length == 0) return true;
    if (json_value_length(line) != line.length || !is_system_record(line)) {
        reader->bad_lines++;
        return true;
    }
    Str value = json_member(line, "Value"), stamp = json_member(line, "Timestamp"), node = json_member(line, "NodeId");
    StringId host, *own = &builder->capture->facts.host;
    TRY(builder_valid_string(builder, json_unquoted(node), &host));
    if (!*own) *own = host;
    if (host != *own) {
        reader->foreign_lines++;
        return true;
    }
    uint32_t series, head;
    TRY(find_series(reader, line, &series));
    const char *value_end = value.data + value.length;
    if (value_end < node.data && node.data < stamp.data && json_member(line, "Name").data < value.data &&
        json_member(line, "Dimension").data < value.data && json_member(line, "Type").data < value.data) {
        reader->middle.count = 0;
        TRY(buffer_add(&builder->scratch, &reader->middle, str_between(value_end, stamp.data)) &&
            intern(&builder->scratch, &reader->heads, str_between(line.data, value.data), &head) &&
            vec_cover(&builder->scratch, &reader->series_of_head, head));
        reader->series_of_head.items[head] = series;
    }
    return add_reading(reader, series, parse_real(json_unquoted(value)), parse_scaled(json_unquoted(stamp), 9));
}

// Exact for the usual "12.34", since both the digits and the power of ten are then exact as doubles.
static double parse_value(Str text) {
    if (text.length < 4 || text.length > 16 || text.data[text.length - 3] != '.') return parse_real(text);
    int64_t digits = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (i == text.length - 3) continue;
        if (!is_digit(text.data[i])) return parse_real(text);
        digits = digits * 10 + (text.data[i] - '0');
    }
    return (double)digits / 100;
}

static int64_t parse_stamp(SystemReader *reader, Str stamp) {
    if (stamp.length >= sizeof reader->last_stamp) return parse_scaled(stamp, 9);
    if (reader->last_stamp[stamp.length] || memcmp(reader->last_stamp, stamp.data, stamp.length) != 0) {
        memset(reader->last_stamp, 0, sizeof reader->last_stamp);
        memcpy(reader->last_stamp, stamp.data, stamp.length);
        reader->last_time = parse_scaled(stamp, 9);
    }
    return reader->last_time;
}

// Works back from the line's end: the time, the text that all lines share, the value, and the series' own head.
static bool read_line(SystemReader *reader, Str line) {
    Str middle = buffer_str(&reader->middle);
    if (line.length < 2 || line.data[line.length - 1] != '}' || !middle.length) return read_record(reader, line);
    const char *end = line.data + line.length - 1, *stamp = end;
    while (stamp > line.data && (is_digit(stamp[-1]) || stamp[-1] == '.')) stamp--;
    if (stamp == end || (size_t)(stamp - line.data) < middle.length ||
        memcmp(stamp - middle.length, middle.data, middle.length) != 0)
        return read_record(reader, line);
    const char *value_end = stamp - middle.length, *value = value_end;
    while (value > line.data && (is_digit(value[-1]) || value[-1] == '.')) value--;
    uint32_t head = intern_find(&reader->heads, str_between(line.data, value));
    if (head == NO_ROW) return read_record(reader, line);
    return add_reading(reader, reader->series_of_head.items[head], parse_value(str_between(value, value_end)),
                       parse_stamp(reader, str_between(stamp, end)));
}

static bool read_lines(SystemReader *reader, Stream *stream, bool *is_torn) {
    Buffer *block = &reader->block;
    TRY(vec_reserve(&reader->builder->scratch, block, BLOCK_SIZE));
    for (size_t kept = 0;;) {
        size_t size = kept + stream_read(stream, block->items + kept, BLOCK_SIZE - kept);
        const char *at = block->items, *end = at + size;
        for (const char *newline; (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1)
            TRY(read_line(reader, str_between(at, newline)));
        if (size < BLOCK_SIZE) {
            size_t before = reader->bad_lines;
            TRY(read_record(reader, str_between(at, end)));
            *is_torn = reader->bad_lines > before;
            return true;
        }
        // A line as long as the block is no record.
        reader->bad_lines += at == block->items;
        kept = at == block->items ? 0 : (size_t)(end - at);
        memmove(block->items, at, kept);
    }
}

bool read_system_file(SystemReader *reader, const char *path, const char **damage, Error *error) {
    Arena arena = {0}, *scratch = &reader->builder->scratch;
    Stream *stream;
    bool is_torn = false, done = stream_open(&arena, path, &stream, error);
    reader->bad_lines = reader->foreign_lines = 0;
    *damage = NULL;
    if (done) {
        done = read_lines(reader, stream, &is_torn);
        if (stream_damage(stream))
            *damage = text_format(scratch, "cannot be read to its end (%s); the lines before are kept",
                                  stream_damage(stream));
        stream_close(stream);
    }
    arena_free(&arena);
    size_t skipped = reader->bad_lines + reader->foreign_lines;
    if (!*damage && skipped > is_torn)
        *damage = text_format(scratch, "has %zu line%s with no complete system record%s; skipped", skipped,
                              skipped == 1 ? "" : "s", reader->foreign_lines ? " of its first node" : "");
    if (!*damage && is_torn) *damage = "ends in mid-line; the lines before are kept";
    return done;
}
