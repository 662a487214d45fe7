// cuda_gpu_trace: each kernel, copy and memset, with nothing of the host. They get the names and the arguments that
// PyTorch's profiler gives them.
#include "read/chrome/kineto.h"
#include "read/classify/arg_keys.h"
#include "read/nsys_stats/reports.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct {
    Builder *builder;
    const CsvReader *csv;
    const StatsColumns *columns;
    Buffer name, args;
} Tracer;

static Str text_of(const Tracer *tracer, StatsColumn stat) { return stat_text(tracer->csv, tracer->columns, stat); }
static int64_t quantity_of(const Tracer *tracer, StatsColumn stat) {
    return stat_quantity(tracer->csv, tracer->columns, stat);
}

// Sizes come in MB with three decimals, so a small one is lost in the rounding.
static int64_t size_of(const Tracer *tracer, StatsColumn stat) {
    int64_t size = quantity_of(tracer, stat);
    return tracer->columns->units[stat] == 1 || (double)size >= tracer->columns->units[stat] / 20 ? size : UNKNOWN;
}

static bool add_number(Tracer *tracer, const char *key, int64_t value) {
    return value == UNKNOWN || buffer_format(&tracer->builder->scratch, &tracer->args, ",\"%s\":%" PRId64, key, value);
}

static bool add_dimensions(Tracer *tracer, const char *key, StatsColumn first) {
    int64_t x = quantity_of(tracer, first), y = quantity_of(tracer, first + 1), z = quantity_of(tracer, first + 2);
    return x < 0 || y < 0 || z < 0 ||
           buffer_format(&tracer->builder->scratch, &tracer->args, ",\"%s\":[%" PRId64 ",%" PRId64 ",%" PRId64 "]", key,
                         x, y, z);
}

static bool describe_kernel(Tracer *tracer, Str name) {
    int64_t fixed = quantity_of(tracer, STAT_STATIC_SHARED), dynamic = quantity_of(tracer, STAT_DYNAMIC_SHARED);
    bool is_exact = tracer->columns->units[STAT_STATIC_SHARED] == 1 && fixed >= 0 && dynamic >= 0;
    return buffer_add(&tracer->builder->scratch, &tracer->name, name) &&
           add_dimensions(tracer, ARG_KEY_GRID, STAT_GRID) && add_dimensions(tracer, ARG_KEY_BLOCK, STAT_BLOCK) &&
           add_number(tracer, ARG_KEY_REGISTERS, quantity_of(tracer, STAT_REGISTERS)) &&
           add_number(tracer, ARG_KEY_SHARED_MEMORY, is_exact ? add_capped(fixed, dynamic) : UNKNOWN);
}

static const char *direction_in(Str name) {
    static const char *const directions[][2] = {{"HtoD", "HtoD Host-to-Device HtoA Host-to-Array"},
                                                {"DtoH", "DtoH Device-to-Host AtoH Array-to-Host"},
                                                {"DtoD", "DtoD Device-to-Device"},
                                                {"HtoH", "HtoH Host-to-Host"},
                                                {"PtoP", "PtoP Peer-to-Peer"}};
    for (size_t i = 0; i < COUNT_OF(directions); i++)
        if (str_has_any(name, directions[i][1])) return directions[i][0];
    return "Unknown";
}

// "[CUDA memcpy Host-to-Device]" and "[CUDA memset]" are the rows that are no kernels.
static bool describe(Tracer *tracer, Str name, const char **category) {
    Arena *arena = &tracer->builder->scratch;
    bool is_copy = str_starts(name, "[CUDA ") && str_has(name, "memcpy"), is_memset = str_is(name, "[CUDA memset]");
    *category = is_copy ? "gpu_memcpy" : is_memset ? "gpu_memset" : "kernel";
    if (!is_copy && !is_memset) return describe_kernel(tracer, name);
    TRY(add_number(tracer, ARG_KEY_BYTES, size_of(tracer, STAT_BYTES)));
    if (is_memset) return buffer_add(arena, &tracer->name, STR("Memset (Device)"));
    return buffer_format(arena, &tracer->name, "Memcpy %s (%.*s -> %.*s)", direction_in(name),
                         STR_ARGS(text_of(tracer, STAT_SOURCE_MEMORY)), STR_ARGS(text_of(tracer, STAT_TARGET_MEMORY)));
}

// "NVIDIA A100 (0)".
static bool take_device(Tracer *tracer, int64_t *id) {
    Capture *capture = tracer->builder->capture;
    Str written = text_of(tracer, STAT_DEVICE);
    const char *open = str_ends(written, ")") ? str_find_last(written, " (") : NULL;
    *id = open ? parse_integer(str_between(open + 2, written.data + written.length - 1)) : UNKNOWN;
    if (*id < 0 || *id > INT16_MAX) *id = UNKNOWN;
    if (*id == UNKNOWN || capture_device(capture, *id)) return true;
    Device device = {*id, UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    return builder_valid_string(tracer->builder, str_between(written.data, open), &device.name) &&
           vec_push(&capture->arena, &capture->devices, device);
}

static bool add_work(Tracer *tracer, SpanRow span, int64_t device) {
    Builder *builder = tracer->builder;
    int64_t stream = max_i64(quantity_of(tracer, STAT_STREAM), 0);
    char process[32], thread[32];
    snprintf(process, sizeof process, "gpu%" PRId64, device);
    snprintf(thread, sizeof thread, "%" PRId64, stream);
    TRY(builder_track(builder, str(process), str(thread), &span.track));
    builder->capture->tracks.items[span.track].device = device;
    const char *category;
    StringId name;
    tracer->name.count = tracer->args.count = 0;
    TRY(buffer_format(&builder->scratch, &tracer->args, "{\"" ARG_KEY_DEVICE "\":%" PRId64, device) &&
        add_number(tracer, ARG_KEY_STREAM, stream) && describe(tracer, text_of(tracer, STAT_NAME), &category) &&
        buffer_add(&builder->scratch, &tracer->args, STR("}")) &&
        builder_valid_string(builder, buffer_str(&tracer->name), &name));
    // Adding the label may move the capture's strings.
    tracer->name.count = 0;
    TRY(buffer_add(&builder->scratch, &tracer->name, capture_text(builder->capture, name)));
    KinetoEvent event = {
        .name = buffer_str(&tracer->name), .category = str(category), .args = buffer_str(&tracer->args)};
    return kineto_label(builder, &event, &span.label) && builder_span(builder, span);
}

bool read_gpu_trace(StatsTable *table, Builder *builder, BrokenRows *broken) {
    Tracer tracer = {.builder = builder, .csv = &table->csv, .columns = &table->columns};
    while (next_stats_row(table)) {
        SpanRow span = {.start = quantity_of(&tracer, STAT_START),
                        .duration = quantity_of(&tracer, STAT_DURATION),
                        .correlation = UNKNOWN};
        int64_t device;
        TRY(take_device(&tracer, &device));
        if (table->csv.fields.count > table->columns.width || !text_of(&tracer, STAT_NAME).length ||
            device == UNKNOWN || span.start < 0 || span.duration < 0 || span.duration > LONGEST_TIME)
            note_broken_row(broken, &table->csv);
        else
            TRY(add_work(&tracer, span, device));
    }
    return true;
}
