#include "analyze/core/all_views.h"

enum { BYTES = 5, TIME, BANDWIDTH };

static const Column columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"direction", UNIT_TEXT, FOLD_KEY,
     "HtoD (CPU to GPU), DtoH (GPU to CPU), DtoD (within a GPU), HtoH, PtoP (between GPUs) or memset"},
    {"pinned", UNIT_FLAG, FOLD_KEY,
     "whether the CPU's memory was pinned; null if the copy uses none, or the trace does not say"},
    {"up_to_bytes", UNIT_BYTES, FOLD_KEY, "the size class: up to 4 KiB, 64 KiB, 1 MiB and so on"},
    {"calls", UNIT_COUNT, FOLD_SUM, "how many copies there were"},
    {"bytes", UNIT_BYTES, FOLD_SUM, "their total size"},
    {"total_ns", UNIT_DURATION, FOLD_SUM, "their total duration"},
    {"bandwidth", UNIT_BYTES_PER_S, FOLD_FIRST, "bytes divided by total_ns"},
};

static const char *direction_of(const Capture *capture, uint32_t row) {
    const char *name = direction_name(span_traits(capture, row)->direction);
    if (name) return name;
    return span_kind(capture, row) == KIND_MEMSET ? "memset" : NULL;
}

static bool map(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        Kind kind = span_kind(capture, row);
        if ((kind != KIND_COPY && kind != KIND_MEMSET) || !scope_has_span(scope, row)) continue;
        uint32_t flags = span_traits(capture, row)->flags;
        int64_t bytes = copied_bytes(capture, row), size_class = 4096;
        while (size_class < bytes) size_class *= 16;
        TRY(table_add(rows, scope_rank(scope), word(direction_of(capture, row)),
                      flags & TRAIT_PAGEABLE ? integer(0)
                      : flags & TRAIT_PINNED ? integer(1)
                                             : NO_VALUE,
                      bytes == UNKNOWN ? NO_VALUE : integer(size_class), integer(1), integer(bytes),
                      integer(span_duration(capture, row))));
    }
    return true;
}

static bool finish(Table *rows) {
    for (size_t row = 0; row < rows->row_count; row++)
        table_set_number(rows, row, BANDWIDTH, real(table_real(rows, row, BYTES) / table_real(rows, row, TIME) * 1e9));
    return true;
}

const View copies_view = {.name = "copies",
                          .help = "copies by direction, pinning and size, with their bandwidth",
                          VIEW_COLUMNS(columns),
                          .order = "rank -total_ns direction pinned up_to_bytes",
                          .map = map,
                          .finish = finish,
                          .empty = "The trace has no device copies."};
