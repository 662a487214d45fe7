#include "model/capture.h"

#include <sys/mman.h>

void capture_free(Capture *capture) {
    if (capture->mapping) munmap(capture->mapping, capture->mapping_size);
    arena_free(&capture->arena);
    *capture = (Capture){0};
}

size_t capture_bytes(const Capture *capture) {
    size_t bytes = 0;
#define ADD_SIZE(member) bytes += capture->member.count * sizeof *capture->member.items;
    CAPTURE_TABLES(ADD_SIZE)
    return bytes;
}

const Device *capture_device(const Capture *capture, int64_t id) {
    for (size_t i = 0; i < capture->devices.count; i++)
        if (capture->devices.items[i].id == id) return &capture->devices.items[i];
    return NULL;
}

bool is_tpu(const Capture *capture, int64_t device) {
    const Device *known = capture_device(capture, device);
    return known && str_starts(capture_text(capture, known->name), "TPU");
}
