// The tables that CUPTI fills: work on devices, and the calls that asked for it.
#include "model/args.h"
#include "read/classify/arg_keys.h"
#include "read/nsys/import.h"

#include <inttypes.h>

#define ON_DEVICE "globalPid start end correlationId deviceId streamId "
#define ON_HOST "globalTid start end correlationId "

enum { DEVICE = COMMON_COLUMNS, STREAM, DETAILS, MOST_DETAILS = 11 };

typedef struct EventTable EventTable;

// What settles an event's label. It has no padding, as it is a key.
typedef struct {
    const EventTable *table;
    int64_t device, stream;
    int64_t details[MOST_DETAILS];
} EventAttributes;

struct EventTable {
    const char *name, *columns, *category;
    int detail_count;
    bool has_bytes; // in the column after the details
    bool (*describe)(NsysImport *import, const EventAttributes *attributes);
};

static bool add_number(NsysImport *import, const char *key, int64_t value) {
    return value == UNKNOWN || buffer_format(import->arena, &import->args, ",\"%s\":%" PRId64, key, value);
}

static bool add_dimensions(NsysImport *import, const char *key, const int64_t *sizes) {
    return sizes[0] < 0 || sizes[1] < 0 || sizes[2] < 0 ||
           buffer_format(import->arena, &import->args, ",\"%s\":[%" PRId64 ",%" PRId64 ",%" PRId64 "]", key, sizes[0],
                         sizes[1], sizes[2]);
}

// In millionths, so that no locale can change the decimal point.
static bool add_blocks_per_multiprocessor(NsysImport *import, int64_t device_id, const int64_t *grid) {
    const Device *device = capture_device(import->builder->capture, device_id);
    if (!device || device->multiprocessors <= 0 || grid[0] <= 0 || grid[1] <= 0 || grid[2] <= 0) return true;
    double millionths = (double)grid[0] * (double)grid[1] * (double)grid[2] / (double)device->multiprocessors * 1e6;
    return millionths > 1e18 ||
           buffer_format(import->arena, &import->args, ",\"" ARG_KEY_BLOCKS_PER_SM "\":%" PRId64 ".%06" PRId64,
                         (int64_t)millionths / 1000000, (int64_t)millionths % 1000000);
}

static bool describe_kernel(NsysImport *import, const EventAttributes *attributes) {
    enum { FULL_NAME, SHORT_NAME, GRID, BLOCK = GRID + 3, REGISTERS = BLOCK + 3, STATIC_SHARED, DYNAMIC_SHARED };
    const int64_t *details = attributes->details;
    Str name = import_string(import, details[FULL_NAME]);
    bool knows_shared = details[STATIC_SHARED] >= 0 && details[DYNAMIC_SHARED] >= 0;
    return buffer_add(import->arena, &import->name, name.length ? name : import_string(import, details[SHORT_NAME])) &&
           add_dimensions(import, "grid", details + GRID) && add_dimensions(import, "block", details + BLOCK) &&
           add_number(import, "registers per thread", details[REGISTERS]) &&
           add_number(import, "shared memory",
                      knows_shared ? add_capped(details[STATIC_SHARED], details[DYNAMIC_SHARED]) : UNKNOWN) &&
           add_blocks_per_multiprocessor(import, attributes->device, details + GRID);
}

#define NAME_OF(names, code, otherwise) ((code) >= 0 && (code) < (int64_t)COUNT_OF(names) ? (names)[code] : (otherwise))

static const char *memory_name(int64_t kind) {
    static const char *const names[] = {"Pageable", "Pinned",        "Device",        "Array",
                                        "Managed",  "Device Static", "Managed Static"};
    return NAME_OF(names, kind, "Unknown");
}

static bool describe_copy(NsysImport *import, const EventAttributes *attributes) {
    // Arrays are device memory. The last three are migrations of unified memory.
    static const char *const directions[] = {"Unknown", "HtoD", "DtoH", "HtoD", "DtoH", "DtoD", "DtoD",
                                             "DtoD",    "DtoD", "HtoH", "PtoP", "HtoD", "DtoH", "DtoD"};
    return buffer_format(import->arena, &import->name, "Memcpy %s (%s -> %s)",
                         NAME_OF(directions, attributes->details[0], "Unknown"), memory_name(attributes->details[1]),
                         memory_name(attributes->details[2]));
}

static bool describe_memset(NsysImport *import, const EventAttributes *attributes) {
    return buffer_format(import->arena, &import->name, "Memset (%s)", memory_name(attributes->details[0]));
}

static bool describe_graph(NsysImport *import, const EventAttributes *attributes) {
    return buffer_format(import->arena, &import->name, "CUDA graph %" PRId64, max_i64(attributes->details[0], 0));
}

static bool describe_wait(NsysImport *import, const EventAttributes *attributes) {
    static const char *const names[] = {"Sync", "Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"};
    return buffer_add(import->arena, &import->name, str(NAME_OF(names, attributes->details[0], "Sync")));
}

// Without the versions that follow it, as in cudaStreamGetCaptureInfo_v2_v11030.
static bool describe_call(NsysImport *import, const EventAttributes *attributes) {
    Str name = import_string(import, attributes->details[0]);
    for (const char *at;
         (at = str_find_last(name, "_v")) && parse_integer(str_between(at + 2, name.data + name.length)) >= 0;)
        name = str_between(name.data, at);
    return buffer_add(import->arena, &import->name, name);
}

static const EventTable work_tables[] = {
    {"CUPTI_ACTIVITY_KIND_KERNEL",
     ON_DEVICE "demangledName shortName gridX gridY gridZ blockX blockY blockZ registersPerThread staticSharedMemory "
               "dynamicSharedMemory",
     "kernel", 11, false, describe_kernel},
    {"CUPTI_ACTIVITY_KIND_MEMCPY", ON_DEVICE "copyKind srcKind dstKind bytes", "gpu_memcpy", 3, true, describe_copy},
    {"CUPTI_ACTIVITY_KIND_MEMSET", ON_DEVICE "memKind bytes", "gpu_memset", 1, true, describe_memset},
};
static const EventTable graph_table = {
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE", ON_DEVICE "graphId", "kernel", 1, false, describe_graph};
static const EventTable wait_table = {
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION", ON_DEVICE "syncType", "cuda_sync", 1, false, describe_wait};
static const EventTable host_tables[] = {
    {"CUPTI_ACTIVITY_KIND_RUNTIME", ON_HOST "nameId", "cuda_runtime", 1, false, describe_call},
    {"CUPTI_ACTIVITY_KIND_OVERHEAD", ON_HOST "nameId", "overhead", 1, false, describe_call},
    {"PROFILER_OVERHEAD", ON_HOST "nameId", "overhead", 1, false, describe_call},
};

typedef struct {
    NsysImport *import;
    const EventTable *table;
} EventTableReader;

static bool add_event(NsysImport *import, DatabaseRow *row, EventAttributes *attributes, int first_detail,
                      uint32_t track) {
    const EventTable *table = attributes->table;
    for (int i = 0; i < table->detail_count; i++) attributes->details[i] = row_integer(row, first_detail + i);
    Str key = {(const char *)attributes,
               offsetof(EventAttributes, details) + (size_t)table->detail_count * sizeof(int64_t)};
    uint32_t label = import_known_label(import, key);
    if (label == NO_ROW) {
        import_start_label(import);
        TRY(add_number(import, ARG_KEY_DEVICE, attributes->device) &&
            add_number(import, ARG_KEY_STREAM, attributes->stream) &&
            (!table->has_bytes ||
             buffer_format(import->arena, &import->args, ",\"" ARG_KEY_BYTES "\":%c", JSON_HOLE)) &&
            table->describe(import, attributes) && import_label(import, key, table->category, &label));
    }
    // CUPTI counts from 1; 0 is what no call caused, such as a page fault.
    int64_t correlation = row_integer(row, COLUMN_CORRELATION);
    return import_span(
        import, row, (SpanRow){.correlation = correlation > 0 ? correlation : UNKNOWN, .label = label, .track = track},
        table->has_bytes ? max_i64(row_integer(row, first_detail + table->detail_count), -1) : UNKNOWN);
}

static int64_t small_id(int64_t id, int64_t otherwise) { return id >= 0 && id <= INT32_MAX ? id : otherwise; }

// A wait can give device 0 whichever the process uses, so its stream decides.
static int64_t device_of_wait(const NsysImport *import, int64_t stream, int64_t stated) {
    const Capture *capture = import->builder->capture;
    uint32_t track = stream < 0 ? NO_ROW : int_map_get(&import->stream_devices, stream);
    if (track != NO_ROW) return capture->tracks.items[track].device;
    for (size_t i = 0; i < capture->tracks.count; i++)
        if (capture->tracks.items[i].device == stated) return stated;
    return capture->tracks.count ? capture->tracks.items[0].device : stated;
}

static bool take_on_device(void *context, DatabaseRow *row) {
    const EventTableReader *source = context;
    NsysImport *import = source->import;
    if (!import_has_times(import, row)) return true;
    EventAttributes attributes = {source->table, small_id(row_integer(row, DEVICE), 0),
                                  small_id(row_integer(row, STREAM), -1)};
    if (source->table == &wait_table) attributes.device = device_of_wait(import, attributes.stream, attributes.device);
    uint32_t track;
    return import_stream_track(import, attributes.device, attributes.stream, &track) &&
           add_event(import, row, &attributes, DETAILS, track);
}

static bool take_on_host(void *context, DatabaseRow *row) {
    const EventTableReader *source = context;
    EventAttributes attributes = {source->table, UNKNOWN, UNKNOWN};
    uint32_t track;
    return !import_has_times(source->import, row) ||
           (import_thread_track(source->import, row_integer(row, COLUMN_OWNER), &track) &&
            add_event(source->import, row, &attributes, COMMON_COLUMNS, track));
}

static bool scan(NsysImport *import, const EventTable *table, bool (*take)(void *, DatabaseRow *)) {
    return database_scan(import->database, (TableScan){table->name, table->columns, import->process, take},
                         &(EventTableReader){import, table});
}

static bool take_device(void *context, DatabaseRow *row) {
    Builder *builder = context;
    Device device = {.id = row_integer(row, 0),
                     .memory_bytes = row_integer(row, 2),
                     .major = row_integer(row, 3),
                     .minor = row_integer(row, 4),
                     .multiprocessors = row_integer(row, 5)};
    return builder_string(builder, row_text(row, 1), &device.name) &&
           vec_push(&builder->capture->arena, &builder->capture->devices, device);
}

// Nsight's own start-up and flushes hold up the thread that they run on; CUPTI's other entries describe the driver.
static void mark_own_overhead(Capture *capture) {
    for (Label *label = capture->labels.items; label < capture->labels.items + capture->labels.count; label++)
        if (label->kind == KIND_OVERHEAD && str_has(capture_text(capture, label->name), " profiling "))
            label->role = ROLE_PROFILER;
}

bool import_cuda(NsysImport *import) {
    Capture *capture = import->builder->capture;
    TableScan devices = {"TARGET_INFO_GPU", "id name totalMemory computeMajor computeMinor smCount", UNKNOWN,
                         take_device};
    TRY(database_scan(import->database, devices, import->builder));
    for (size_t i = 0; i < COUNT_OF(work_tables); i++) TRY(scan(import, &work_tables[i], take_on_device));
    size_t before_graphs = span_count(capture);
    TRY(scan(import, &graph_table, take_on_device));
    if (span_count(capture) > before_graphs)
        TRY(builder_note(import->builder,
                         "has CUDA graphs that were traced whole, so each launch counts as one kernel; "
                         "record with --cuda-graph-trace=node to see inside them"));
    TRY(scan(import, &wait_table, take_on_device));
    for (size_t i = 0; i < COUNT_OF(host_tables); i++) TRY(scan(import, &host_tables[i], take_on_host));
    mark_own_overhead(capture);
    return true;
}
