#include "read/xplane/allocators.h"

#include <math.h>

enum { SIZE, ADDRESS, ALLOCATED, RESERVED, AVAILABLE, LIFETIME_PEAK, FRAGMENTATION };

static int32_t device_of(const EventShape *shape) {
    Str allocator = shape_stat(shape, "allocator_name").text;
    int64_t number = stat_integer(shape_stat(shape, "index_on_host"));
    // "GPU_0_bfc", whose first letter is a NUL on Windows; or "gpu_async_0".
    const char *at = str_find(allocator, "PU_");
    if (!at) at = str_find(allocator, "nc_");
    Str rest = at ? str_between(at + 3, allocator.data + allocator.length) : STR("");
    if (number == UNKNOWN) number = parse_integer(str_take(&rest, '_'));
    if (number >= 0 && number <= INT32_MAX) return (int32_t)number;
    return str_has(allocator, "host") ? PINNED_MEMORY : HOST_MEMORY;
}

bool describe_memory_shape(Builder *builder, const EventShape *shape, LinkHint hint, MemoryShape *memory) {
    static const char *const names[MEMORY_FIGURES] = {
        "allocation_bytes",  "addr",         "bytes_allocated", "bytes_reserved", "bytes_available",
        "peak_bytes_in_use", "fragmentation"};
    *memory = (MemoryShape){.device = device_of(shape), .frees = hint == HINT_FREE};
    for (size_t i = 0; i < shape->own_count; i++)
        for (size_t figure = 0; figure < MEMORY_FIGURES; figure++)
            if (find_stat(shape->plane, &shape->stats[i], 1, names[figure]).type)
                memory->places[figure] = (uint8_t)(i + 1);
    Str owner = shape_stat(shape, "tf_op").text;
    return str_is(owner, "(null)") || builder_valid_string(builder, owner, &memory->owner);
}

MemoryEvent decode_memory_event(const MemoryShape *memory, const EventStat *stats, int64_t time, uint32_t track) {
    int64_t figures[MEMORY_FIGURES];
    for (size_t i = 0; i < MEMORY_FIGURES; i++) {
        figures[i] = memory->places[i] ? stat_integer(stats[memory->places[i] - 1]) : UNKNOWN;
        if (figures[i] < 0) figures[i] = UNKNOWN;
    }
    EventStat fragmentation = memory->places[FRAGMENTATION] ? stats[memory->places[FRAGMENTATION] - 1] : (EventStat){0};
    // What XLA calls reserved is a running program's scratch space, so it is in use.
    int64_t in_use =
        figures[ALLOCATED] == UNKNOWN ? UNKNOWN : add_capped(figures[ALLOCATED], max_i64(figures[RESERVED], 0));
    int64_t size = figures[SIZE];
    return (MemoryEvent){
        {.time = time,
         .bytes = size == UNKNOWN ? UNKNOWN
                  : memory->frees ? -size
                                  : size,
         .address = figures[ADDRESS],
         .allocated = in_use,
         .reserved = UNKNOWN,
         .device = memory->device,
         .track = track,
         .owner = memory->owner},
        {.device = memory->device,
         .capacity =
             in_use == UNKNOWN || figures[AVAILABLE] == UNKNOWN ? UNKNOWN : add_capped(in_use, figures[AVAILABLE]),
         .peak = in_use,
         .lifetime_peak = figures[LIFETIME_PEAK],
         .fragmentation = fragmentation.type == STAT_REAL          ? wire_double(fragmentation.bits)
                          : stat_integer(fragmentation) != UNKNOWN ? (double)stat_integer(fragmentation)
                                                                   : NAN}};
}

bool add_memory_event(Capture *capture, MemoryEvent event) {
    size_t index = 0;
    while (index < capture->pools.count && capture->pools.items[index].device != event.pool.device) index++;
    if (index == capture->pools.count) TRY(vec_push(&capture->arena, &capture->pools, event.pool));
    Pool *pool = &capture->pools.items[index];
    event.pool.lifetime_peak = pool->lifetime_peak = max_i64(pool->lifetime_peak, event.pool.lifetime_peak);
    if (event.pool.peak >= pool->peak) *pool = event.pool;
    return vec_push(&capture->arena, &capture->allocations, event.allocation);
}
