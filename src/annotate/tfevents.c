#include "annotate/tfevents.h"

#include "base/protobuf.h"
#include "log/seal.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

// Field numbers, from TensorFlow's event.proto, summary.proto, histogram.proto and tensor.proto.
enum { EVENT_WALL_TIME = 1, EVENT_STEP = 2, EVENT_FILE_VERSION = 3, EVENT_SUMMARY = 5, SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SIMPLE = 2, VALUE_HISTOGRAM = 5, VALUE_TENSOR = 8, VALUE_METADATA = 9 };
enum { METADATA_PLUGIN = 1, PLUGIN_NAME = 1, PLUGIN_CONTENT = 2 };
enum { HISTO_MIN = 1, HISTO_MAX, HISTO_COUNT, HISTO_SUM, HISTO_SQUARES, HISTO_LIMITS, HISTO_BUCKETS };
enum { TENSOR_DTYPE = 1, TENSOR_SHAPE = 2, TENSOR_CONTENT = 4, SHAPE_DIM = 2, DIM_SIZE = 1 };

enum { LONGEST_TAG = 4096, MOST_DIMENSIONS = 64, RECORD_HEAD = 12, RECORD_FOOT = 4 };

// A message is built from its end, so that each length is known when it is written. Its `payload` comes last and is
// not copied until the record is.
typedef struct {
    char bytes[LONGEST_TAG + MOST_DIMENSIONS * 16 + 1024];
    size_t used;
    Str payload;
    bool is_sealed;
} Message;

static size_t length_of(const Message *message) { return message->used + message->payload.length; }

static void put(Message *message, const void *bytes, size_t size) {
    message->used += size;
    memcpy(message->bytes + sizeof message->bytes - message->used, bytes, size);
}

static void put_varint(Message *message, uint64_t value) {
    uint8_t bytes[10], *at = bytes;
    for (; value >= 0x80; value >>= 7) *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    put(message, bytes, (size_t)(at - bytes));
}

static void put_key(Message *message, unsigned field, WireType type) { put_varint(message, field << 3 | type); }

static void put_integer(Message *message, unsigned field, int64_t value) {
    put_varint(message, (uint64_t)value);
    put_key(message, field, WIRE_VARINT);
}

static void put_double(Message *message, unsigned field, double value) {
    put(message, &value, sizeof value);
    put_key(message, field, WIRE_64_BITS);
}

// Makes a field of all that was put since the message had the length `before`.
static void enclose(Message *message, unsigned field, size_t before) {
    put_varint(message, length_of(message) - before);
    put_key(message, field, WIRE_BYTES);
}

static void put_bytes(Message *message, unsigned field, const void *bytes, size_t size) {
    size_t before = length_of(message);
    put(message, bytes, size);
    enclose(message, field, before);
}

static bool add_event(Arena *arena, Buffer *file, Message *event, int64_t wall_ns) {
    put_double(event, EVENT_WALL_TIME, (double)wall_ns / 1e9);
    uint64_t length = length_of(event) + (event->is_sealed ? SEAL_SIZE : 0);
    size_t start = file->count;
    TRY(vec_resize(arena, file, start + RECORD_HEAD + length + RECORD_FOOT));
    memcpy(file->items + start, &length, sizeof length);
    char *at =
        mempcpy(file->items + start + RECORD_HEAD, event->bytes + sizeof event->bytes - event->used, event->used);
    if (event->payload.length) at = mempcpy(at, event->payload.data, event->payload.length);
    if (event->is_sealed) memcpy(at, SEAL_KEY, sizeof SEAL_KEY - 1);
    return true;
}

static bool add_value(Arena *arena, Buffer *file, Message *value, const TensorStep *step, Str tag) {
    TRY(tag.length <= LONGEST_TAG);
    put_bytes(value, VALUE_TAG, tag.data, tag.length);
    enclose(value, SUMMARY_VALUE, 0);
    enclose(value, EVENT_SUMMARY, 0);
    put_integer(value, EVENT_STEP, step->number);
    return add_event(arena, file, value, step->wall_ns);
}

bool add_version_event(Arena *arena, Buffer *file, int64_t wall_ns) {
    Message event = {0};
    Str version = STR("brain.Event:2");
    put_bytes(&event, EVENT_FILE_VERSION, version.data, version.length);
    return add_event(arena, file, &event, wall_ns);
}

bool add_scalar_event(Arena *arena, Buffer *file, const TensorStep *step, Str tag, double value) {
    Message message = {0};
    float simple = (float)value;
    put(&message, &simple, sizeof simple);
    put_key(&message, VALUE_SIMPLE, WIRE_32_BITS);
    return add_value(arena, file, &message, step, tag);
}

bool add_histogram_event(Arena *arena, Buffer *file, const TensorStep *step, Str tag, const TensorSummary *summary) {
    Message message = {0};
    size_t bins = summary->max > summary->min ? SUMMARY_BINS : 1;
    double limits[SUMMARY_BINS];
    for (size_t i = 0; i < bins; i++)
        limits[i] = summary->min + (summary->max - summary->min) * (double)(i + 1) / (double)bins;
    put_bytes(&message, HISTO_BUCKETS, summary->bins, bins * sizeof(double));
    put_bytes(&message, HISTO_LIMITS, limits, bins * sizeof(double));
    put_double(&message, HISTO_SQUARES, summary->finite * (summary->variance + summary->mean * summary->mean));
    put_double(&message, HISTO_SUM, summary->finite * summary->mean);
    put_double(&message, HISTO_COUNT, summary->finite);
    put_double(&message, HISTO_MAX, summary->max);
    put_double(&message, HISTO_MIN, summary->min);
    enclose(&message, VALUE_HISTOGRAM, 0);
    return add_value(arena, file, &message, step, tag);
}

static void put_plugin(Message *message, const char *name, int64_t value) {
    char text[24];
    size_t before = length_of(message);
    put_bytes(message, PLUGIN_CONTENT, text, (size_t)snprintf(text, sizeof text, "%" PRId64, value));
    put_bytes(message, PLUGIN_NAME, name, strlen(name));
    enclose(message, METADATA_PLUGIN, before);
}

bool add_tensor_event(Arena *arena, Buffer *file, const TensorStep *step, const OutgoingTensor *tensor) {
    TRY(tensor->rank <= MOST_DIMENSIONS);
    Message message = {.payload = tensor->bytes, .is_sealed = true};
    enclose(&message, TENSOR_CONTENT, 0);
    size_t before_shape = length_of(&message);
    for (size_t i = tensor->rank; i-- > 0;) {
        size_t before = length_of(&message);
        put_integer(&message, DIM_SIZE, tensor->shape[i]);
        enclose(&message, SHAPE_DIM, before);
    }
    enclose(&message, TENSOR_SHAPE, before_shape);
    put_integer(&message, TENSOR_DTYPE, tensor->dtype);
    enclose(&message, VALUE_TENSOR, 0);
    size_t before_metadata = length_of(&message);
    put_plugin(&message, "mode", step->mode);
    put_plugin(&message, "mode_step", step->mode_step);
    enclose(&message, VALUE_METADATA, before_metadata);
    return add_value(arena, file, &message, step, tensor->name);
}

#define POLYNOMIAL UINT32_C(0x82F63B78)
#define MASK_DELTA UINT32_C(0xA282EAD8)

static uint32_t crc_tables[8][256];

static void make_crc_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (size_t table = 0; table < 8; table++) {
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
            crc_tables[table][byte] = crc;
        }
    }
}

// CRC-32C before its last inversion, eight bytes at a time. This library may link nothing but libc.
static uint32_t crc_state(const char *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (uint64_t word; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
        for (size_t i = 0; i < 8; i++) crc ^= crc_tables[7 - i][word >> 8 * i & 0xFF];
    }
    for (; size; size--) crc = crc >> 8 ^ crc_tables[0][(crc ^ (uint8_t)*bytes++) & 0xFF];
    return crc;
}

static void put_checksum(char *bytes, size_t size) {
    uint32_t crc = ~crc_state(bytes, size), masked = (crc >> 15 | crc << 17) + MASK_DELTA;
    memcpy(bytes + size, &masked, sizeof masked);
}

// Runs the CRC backwards from the footer, to find the last four bytes that lead to it.
static void seal(char *bytes, size_t size) {
    uint32_t footer = CONSTANT_FOOTER, rotated = footer - MASK_DELTA, value = ~(rotated << 15 | rotated >> 17);
    for (int bit = 0; bit < 32; bit++) value = value >> 31 ? (value ^ POLYNOMIAL) << 1 | 1 : value << 1;
    value ^= crc_state(bytes, size - sizeof value);
    memcpy(bytes + size - sizeof value, &value, sizeof value);
    memcpy(bytes + size, &footer, sizeof footer);
}

void fill_checksums(Buffer *file, bool has_tensors) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_crc_tables);
    for (uint64_t at = 0, length; at < file->count; at += RECORD_HEAD + length + RECORD_FOOT) {
        memcpy(&length, file->items + at, sizeof length);
        put_checksum(file->items + at, sizeof length);
        (has_tensors ? seal : put_checksum)(file->items + at + RECORD_HEAD, length);
    }
}
