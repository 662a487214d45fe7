#include "read/trial/records.h"

#include "base/protobuf.h"
#include "log/seal.h"
#include "model/capture.h"

#include <isa-l/crc.h>

enum { HEADER_SIZE = 12, FOOTER_SIZE = 4 };

enum { EVENT_TIME = 1, EVENT_STEP, EVENT_SUMMARY = 5 };
enum { SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_TENSOR = 8, VALUE_METADATA };
enum { METADATA_ENTRY = 1 };
enum { ENTRY_NAME = 1, ENTRY_TEXT };
enum { PROTO_DTYPE = 1, PROTO_SHAPE, PROTO_CONTENT = 4, PROTO_STRING = 8 };
enum { SHAPE_DIMENSION = 2 };
enum { DIMENSION_SIZE = 1 };

static uint32_t masked_checksum(Str bytes) {
    uint32_t crc = UINT32_MAX;
    for (size_t length; bytes.length; bytes = str_skip(bytes, length)) {
        length = min_size(bytes.length, 1 << 30);
        crc = crc32_iscsi((unsigned char *)bytes.data, (int)length, crc);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + UINT32_C(0xA282EAD8);
}

static uint32_t load_u32(const char *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

bool has_record_header(Str bytes, uint64_t *length) {
    TRY(bytes.length >= HEADER_SIZE);
    memcpy(length, bytes.data, sizeof *length);
    TRY(*length < UINT64_C(1) << 48 && load_u32(bytes.data + 8) == masked_checksum((Str){bytes.data, 8}));
    *length += HEADER_SIZE + FOOTER_SIZE;
    return true;
}

static bool next_bytes(Str *rest, uint32_t number, Str *bytes) {
    for (WireField field; wire_next(rest, &field);)
        if (field.number == number && field.type == WIRE_BYTES) return *bytes = field.bytes, true;
    return false;
}

static Str first_bytes(Str message, uint32_t number) {
    Str bytes = {0};
    next_bytes(&message, number, &bytes);
    return bytes;
}

bool take_tensor_string(Str *rest, Str *element) { return next_bytes(rest, PROTO_STRING, element); }

static bool parse_sizes(Str shape, TensorRecord *tensor) {
    for (Str dimension; next_bytes(&shape, SHAPE_DIMENSION, &dimension);) {
        uint64_t size = 0;
        for (WireField field; wire_next(&dimension, &field);)
            if (field.number == DIMENSION_SIZE && field.type == WIRE_VARINT) size = field.value;
        TRY(dimension.length == 0 && tensor->dimensions < MOST_TENSOR_DIMENSIONS && size <= INT64_MAX &&
            !__builtin_mul_overflow(tensor->elements, size, &tensor->elements));
        tensor->sizes[tensor->dimensions++] = (int64_t)size;
    }
    return shape.length == 0;
}

static const char *parse_tensor(Str message, TensorRecord *tensor) {
    size_t strings = 0, size;
    uint64_t dtype = DTYPE_UNKNOWN;
    Str rest = message;
    for (WireField field; wire_next(&rest, &field);) {
        if (field.number == PROTO_DTYPE && field.type == WIRE_VARINT) dtype = field.value;
        if (field.type != WIRE_BYTES) continue;
        if (field.number == PROTO_SHAPE && !parse_sizes(field.bytes, tensor)) return "has an invalid shape";
        if (field.number == PROTO_CONTENT) tensor->bytes = field.bytes;
        strings += field.number == PROTO_STRING;
    }
    if (rest.length) return "is malformed";
    // smdebug gives strings no dtype.
    if (dtype == DTYPE_UNKNOWN || dtype == DTYPE_STRING) {
        tensor->dtype = DTYPE_STRING;
        tensor->bytes = message;
        return strings == tensor->elements ? NULL : "has a size that does not fit its shape";
    }
    if (dtype >= DTYPE_END || !dtype_name((uint32_t)dtype)) return "has an unknown dtype";
    tensor->dtype = (uint32_t)dtype;
    bool fits =
        !__builtin_mul_overflow(tensor->elements, dtype_size(tensor->dtype), &size) && size == tensor->bytes.length;
    return fits ? NULL : "has a size that does not fit its shape";
}

static void parse_metadata(Str metadata, TensorRecord *tensor) {
    for (Str entry; next_bytes(&metadata, METADATA_ENTRY, &entry);) {
        Str name = first_bytes(entry, ENTRY_NAME);
        int64_t number = parse_integer(first_bytes(entry, ENTRY_TEXT));
        if (str_is(name, "mode_step") && number >= 0) tensor->mode_step = number;
        if (str_is(name, "mode") && number >= MODE_TRAIN && number < MODE_END) tensor->mode = (uint32_t)number;
    }
}

static int64_t nanoseconds_of(double seconds) {
    return seconds > 0 && seconds < (double)LATEST_TIME / 1e9 ? (int64_t)(seconds * 1e6) * 1000 : UNKNOWN;
}

static const char *parse_event(Str event, TensorRecord *tensor) {
    Str summary = {0};
    for (WireField field; wire_next(&event, &field);) {
        if (field.number == EVENT_TIME && field.type == WIRE_64_BITS)
            tensor->time = nanoseconds_of(wire_double(field.value));
        if (field.number == EVENT_STEP && field.type == WIRE_VARINT) tensor->step = (int64_t)field.value;
        if (field.number == EVENT_SUMMARY && field.type == WIRE_BYTES) summary = field.bytes;
    }
    if (event.length) return "is malformed";
    Str value = first_bytes(summary, SUMMARY_VALUE), message = first_bytes(value, VALUE_TENSOR);
    tensor->name = first_bytes(value, VALUE_TAG);
    if (!tensor->name.length || !message.data) return "holds no tensor";
    parse_metadata(first_bytes(value, VALUE_METADATA), tensor);
    return parse_tensor(message, tensor);
}

const char *parse_tensor_record(Str record, TensorRecord *tensor) {
    *tensor = (TensorRecord){.time = UNKNOWN, .mode_step = UNKNOWN, .mode = MODE_GLOBAL, .elements = 1};
    uint64_t length;
    if (record.length < HEADER_SIZE) return "is cut short";
    if (!has_record_header(record, &length) || length < record.length) return "has a damaged header";
    if (length > record.length) return "is cut short";
    Str event = {record.data + HEADER_SIZE, record.length - HEADER_SIZE - FOOTER_SIZE};
    uint32_t footer = load_u32(event.data + event.length);
    bool has_checksum = footer != CONSTANT_FOOTER || is_sealed(event);
    if (has_checksum && footer != masked_checksum(event)) return "has a wrong checksum";
    return parse_event(event, tensor);
}
