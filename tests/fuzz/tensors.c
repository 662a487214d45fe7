// The targets of raw tensors: a trial's folder, and one record.
#include "fuzz.h"

#include "compat/smdebug/trial_values.h"
#include "read/trial/figures.h"

#include <isa-l/crc.h>

static uint32_t masked_checksum(Str bytes) {
    uint32_t crc = ~crc32_iscsi((unsigned char *)bytes.data, (int)bytes.length, UINT32_MAX);
    return (crc >> 15 | crc << 17) + UINT32_C(0xA282EAD8);
}

// Sets the checksum of each record's event, so that a changed one gets as far as its reader.
static void seal_records(Str name, Buffer *file) {
    enum { HEADER_SIZE = 12 };
    if (!str_ends(name, ".tfevents")) return;
    uint64_t length;
    for (size_t at = 0; has_record_header(str_skip(buffer_str(file), at), &length) && length <= file->count - at;
         at += length) {
        uint32_t checksum =
            masked_checksum((Str){file->items + at + HEADER_SIZE, length - HEADER_SIZE - sizeof checksum});
        memcpy(file->items + at + length - sizeof checksum, &checksum, sizeof checksum);
    }
}

static void fetch_all(Attempt *attempt, const Trial *trial) {
    I64Vec steps = {0};
    for (size_t i = 0; i < trial->pages.count; i++)
        REQUIRE(vec_push(&attempt->arena, &steps, trial->pages.items[i].save->step));
    for (uint32_t name = 0; name < interner_count(&trial->names); name++) {
        FetchedValues values;
        REQUIRE(fetch_values(&attempt->arena, trial, &(ValueQuery){name, .most_bytes = UINT64_MAX}, &steps, &values));
        fetched_values_free(&values);
    }
}

// As the commands read it, and then as smdebug's API does.
void fuzz_trial(Attempt *attempt) {
    unpack_files(attempt, seal_records);
    read_files(attempt);
    Trial trial = {.path = attempt->folder, .wanted = {0, INT64_MAX}};
    Error error = {0};
    if (trial_refresh(&trial, &attempt->arena, &(TextVec){0}, &error))
        fetch_all(attempt, &trial);
    else
        REQUIRE_DESCRIBED(attempt, &error);
    trial_close(&trial);
}

static bool add_checksum(Arena *arena, Buffer *record, Str bytes) {
    uint32_t checksum = masked_checksum(bytes);
    return buffer_add(arena, record, bytes) && buffer_add(arena, record, (Str){(char *)&checksum, sizeof checksum});
}

// The input is the event inside one TFRecord. It gets a sound frame, and then its tensor is measured.
void fuzz_tensor_record(Attempt *attempt) {
    uint64_t length = attempt->input.length;
    Buffer record = {0};
    REQUIRE(add_checksum(&attempt->arena, &record, (Str){(char *)&length, sizeof length}) &&
            add_checksum(&attempt->arena, &record, attempt->input));
    TensorRecord raw;
    if (parse_tensor_record(buffer_str(&record), &raw)) return;
    for (Str rest = raw.bytes, element; take_tensor_string(&rest, &element);) continue;
    Capture capture;
    Builder builder;
    REQUIRE(builder_init(&builder, &capture));
    for (int role = 0; role < TENSOR_ROLE_END; role++) {
        Tensor tensor = {.role = (uint8_t)role, .layer_kind = (uint8_t)(length % LAYER_KIND_END)};
        TensorFigures figures = no_figures();
        REQUIRE(measure_tensor(&builder, &tensor, &raw, &raw, &figures));
    }
    builder_free(&builder);
    capture_free(&capture);
}
