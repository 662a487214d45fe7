// AMD GPUs, through the driver's files.
#include "record/lease.h"
#include "record/visible_devices.h"

#include <inttypes.h>

#define NODES "/sys/class/kfd/kfd/topology/nodes"
#define CARDS "/sys/class/drm"

typedef struct {
    const char *folder, *sensors, *uuid;
    SharedResource shared;
    bool is_visible, is_described;
} AmdGpu;

typedef VEC(AmdGpu) AmdGpus;

static bool add_gpu(SamplerContext *sampling, AmdGpus *gpus, const char *card) {
    Arena *arena = &sampling->arena;
    AmdGpu gpu = {.folder = card ? text_format(arena, CARDS "/%s/device", card) : NULL, .is_visible = true};
    TRY(gpu.folder);
    if (!str_is(str_trim(read_once(sampling, "%s/vendor", gpu.folder)), "0x1002")) return true;
    TextVec sensors = list_source(arena, sampling, "%s/hwmon", gpu.folder);
    gpu.sensors = text_format(arena, "%s/hwmon/%s", gpu.folder, sensors.count ? sensors.items[0] : "");
    Str id = str_trim(read_once(sampling, "%s/unique_id", gpu.folder));
    gpu.uuid = text_format(arena, "%s%.*s", id.length ? "GPU-" : "", STR_ARGS(id));
    gpu.shared = (SharedResource){
        .identity = gpu.folder, .name = str(text_format(arena, "amdgpu%zu", gpus->count)), .other_name = str(card)};
    return gpu.sensors && gpu.uuid && vec_push(arena, gpus, gpu);
}

// ROCm numbers GPUs in the order of its compute nodes, which is not that of the cards.
static bool add_compute_nodes(SamplerContext *sampling, AmdGpus *gpus) {
    TextVec nodes = list_source(&sampling->arena, sampling, NODES);
    for (size_t i = 0; i < nodes.count; i++) {
        int64_t minor = value_after(read_once(sampling, NODES "/%s/properties", nodes.items[i]), "drm_render_minor");
        if (minor > 0) TRY(add_gpu(sampling, gpus, text_format(&sampling->arena, "renderD%" PRId64, minor)));
    }
    return true;
}

// The second list numbers what the first leaves.
static void hide_others(const SamplerContext *sampling, AmdGpus *gpus) {
    const char *first = job_variable(sampling, "ROCR_VISIBLE_DEVICES"),
               *second = job_variable(sampling, "HIP_VISIBLE_DEVICES");
    if (!second) second = job_variable(sampling, "CUDA_VISIBLE_DEVICES");
    int64_t count = (int64_t)gpus->count;
    for (int64_t i = 0; i < count; i++) {
        AmdGpu *gpu = &gpus->items[i];
        int64_t place = place_among_visible(first, i, count, gpu->uuid);
        gpu->is_visible = place != UNKNOWN && place_among_visible(second, place, count, gpu->uuid) != UNKNOWN;
    }
}

static void find_gpus(SamplerContext *sampling, void *state) {
    AmdGpus *gpus = state;
    add_compute_nodes(sampling, gpus);
    hide_others(sampling, gpus);
    if (gpus->count) return;
    TextVec cards = list_source(&sampling->arena, sampling, CARDS);
    for (size_t i = 0; i < cards.count; i++)
        if (str_starts(str(cards.items[i]), "card") && !strchr(cards.items[i], '-'))
            add_gpu(sampling, gpus, cards.items[i]);
    sampling->is_absent = gpus->count == 0;
}

static void describe(SamplerContext *sampling, const AmdGpu *gpu) {
    const char *name = gpu->shared.name.data;
    if (!name) return;
    note_text(sampling, name, "name", str_trim(read_once(sampling, "%s/product_name", gpu->folder)));
    note_text(sampling, name, "uuid", str(gpu->uuid));
    note_number(sampling, name, "memory_bytes",
                only_integer(read_once(sampling, "%s/mem_info_vram_total", gpu->folder)));
    note_text(sampling, "version", "amdgpu", str_trim(read_once(sampling, "/sys/module/amdgpu/version")));
}

static const struct {
    const char *metric, *unit;
    const char *file, *other_file; // the second on chips that lack the first
    double scale;
    bool is_sensor, is_slow;
} readings[] = {
    {"gpu_utilization", "percent", "gpu_busy_percent", NULL, 1},
    {"gpu_memory_busy", "percent", "mem_busy_percent", NULL, 1},
    {"gpu_memory_used", "bytes", "mem_info_vram_used", NULL, 1},
    {"gpu_memory_total", "bytes", "mem_info_vram_total", NULL, 1, .is_slow = true},
    {"gpu_power", "watts", "power1_average", "power1_input", 1e-6, .is_sensor = true},
    {"gpu_power_limit", "watts", "power1_cap", NULL, 1e-6, .is_sensor = true, .is_slow = true},
    {"gpu_temperature", "celsius", "temp1_input", "temp2_input", 1e-3, .is_sensor = true, .is_slow = true},
    {"gpu_clock", "MHz", "freq1_input", NULL, 1e-6, .is_sensor = true},
};

static void sample_gpu(SamplerContext *sampling, const AmdGpu *gpu) {
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        if (readings[i].is_slow && !sampling->is_slow_round) continue;
        const char *folder = readings[i].is_sensor ? gpu->sensors : gpu->folder;
        int64_t value = only_integer(read_kept(sampling, "%s/%s", folder, readings[i].file));
        if (value < 0 && readings[i].other_file)
            value = only_integer(read_kept(sampling, "%s/%s", folder, readings[i].other_file));
        log_amount(sampling, (SystemMetric){readings[i].metric, readings[i].unit, gpu->shared.name}, value,
                   readings[i].scale);
    }
}

static void sample(SamplerContext *sampling, void *state) {
    AmdGpus *gpus = state;
    for (size_t i = 0; i < gpus->count; i++) {
        AmdGpu *gpu = &gpus->items[i];
        if (!gpu->is_visible || !hold_shared(sampling, &gpu->shared, "gpu")) continue;
        if (!gpu->is_described) describe(sampling, gpu);
        gpu->is_described = true;
        sample_gpu(sampling, gpu);
    }
}

const Sampler amd_sampler = {"AMD GPU", SAMPLER_MAY_BLOCK, sizeof(AmdGpus), find_gpus, sample};
