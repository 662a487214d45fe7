// The input is the event inside one TFRecord. It gets a sound frame, and then its tensor is measured.
#include "fuzz.h"

#include "read/trial/figures.h"

#include <isa-l/crc.h>

static bool add_checksum(Arena *arena, Buffer *record, Str bytes) {
    uint32_t crc = ~crc32_iscsi((unsigned char *)bytes.data, (int)bytes.length, UINT32_MAX);
    uint32_t masked = (crc >> 15 | crc << 17) + UINT32_C(0xA282EAD8);
    return buffer_add(arena, record, bytes) && buffer_add(arena, record, (Str){(char *)&masked, sizeof masked});
}

void fuzz_tensor_record(Attempt *attempt) {
    uint64_t length = attempt->input.length;
    Buffer record = {0};
    REQUIRE(add_checksum(&attempt->arena, &record, (Str){(char *)&length, sizeof length}) &&
            add_checksum(&attempt->arena, &record, attempt->input));
    RawTensor raw;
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
