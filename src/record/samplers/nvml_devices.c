#include "record/samplers/nvml_devices.h"

#include "record/visible_devices.h"

#include <stdio.h>

enum { MOST_GPUS = 256, MOST_INSTANCES = 64 };

// Where each recorder is shown only its own GPU, all call theirs gpu0, and the start of the UUID tells them apart.
static bool identify(SamplerContext *sampling, const Nvml *nvml, NvidiaGpu *gpu, const char *name) {
    (void)NVML_CALL(nvml->uuid, gpu->handle, gpu->uuid, sizeof gpu->uuid - 1);
    (void)NVML_CALL(nvml->name, gpu->handle, gpu->model, sizeof gpu->model - 1);
    const char *identity = gpu->uuid[0] ? text_copy(&sampling->arena, str(gpu->uuid)) : name;
    const char *other_name = identity ? text_format(&sampling->arena, "%.12s", identity) : NULL;
    gpu->shared = (SharedResource){.identity = identity, .name = str(name), .other_name = str(other_name)};
    return name && other_name;
}

static bool list_gpus(SamplerContext *sampling, const Nvml *nvml, NvidiaGpus *all) {
    unsigned count = 0;
    TRY(NVML_CALL(nvml->count, &count) == NVML_OK);
    for (unsigned index = 0; index < count && index < MOST_GPUS; index++) {
        NvidiaGpu gpu = {0};
        if (NVML_CALL(nvml->device, index, &gpu.handle) != NVML_OK) continue;
        TRY(identify(sampling, nvml, &gpu, text_format(&sampling->arena, "gpu%u", index)) &&
            vec_push(&sampling->arena, all, gpu));
    }
    return true;
}

static bool add_instances(SamplerContext *sampling, const Nvml *nvml, const NvidiaGpu *gpu, const char *list,
                          NvidiaGpus *visible) {
    unsigned most = 0;
    if (NVML_CALL(nvml->most_instances, gpu->handle, &most) != NVML_OK) return true;
    for (unsigned index = 0; index < most && index < MOST_INSTANCES; index++) {
        NvidiaGpu instance = {.parent = gpu->handle};
        if (NVML_CALL(nvml->instance, gpu->handle, index, &instance.handle) != NVML_OK ||
            NVML_CALL(nvml->instance_id, instance.handle, &instance.instance_id) != NVML_OK)
            continue;
        TRY(identify(sampling, nvml, &instance,
                     text_format(&sampling->arena, "%s/mig%u", gpu->shared.name.data, index)));
        char old_style[2 * NVML_TEXT_SIZE];
        snprintf(old_style, sizeof old_style, "MIG-%s/%u/", gpu->uuid, instance.instance_id);
        if (!list || strstr(list, old_style) || place_among_visible(list, UNKNOWN, MOST_GPUS, instance.uuid) != UNKNOWN)
            TRY(vec_push(&sampling->arena, visible, instance));
    }
    return true;
}

// NVML numbers GPUs by bus. CUDA puts the fastest first unless told otherwise, which is the same only for equal GPUs.
static bool numbers_are_ambiguous(const SamplerContext *sampling, const NvidiaGpus *all, Str list) {
    bool are_mixed = false;
    for (size_t i = 1; i < all->count; i++) are_mixed |= strcmp(all->items[i].model, all->items[0].model) != 0;
    return are_mixed && parse_integer(str_trim(str_take(&list, ','))) >= 0 &&
           !str_is(str(job_variable(sampling, "CUDA_DEVICE_ORDER")), "PCI_BUS_ID");
}

bool find_nvidia_gpus(SamplerContext *sampling, const Nvml *nvml, NvidiaGpus *visible) {
    NvidiaGpus all = {0};
    TRY(list_gpus(sampling, nvml, &all));
    const char *list = job_variable(sampling, "CUDA_VISIBLE_DEVICES");
    if (numbers_are_ambiguous(sampling, &all, str(list))) {
        note_text(sampling, WARNING_TOPIC, "sampler",
                  STR("shows all GPUs, not only the job's: they are of different models, so the numbers in "
                      "CUDA_VISIBLE_DEVICES are ambiguous; set "
                      "CUDA_DEVICE_ORDER=PCI_BUS_ID"));
        list = NULL;
    }
    for (size_t i = 0; i < all.count; i++) {
        const NvidiaGpu *gpu = &all.items[i];
        bool is_named = place_among_visible(list, (int64_t)i, (int64_t)all.count, gpu->uuid) != UNKNOWN;
        size_t before = visible->count;
        TRY(add_instances(sampling, nvml, gpu, is_named ? NULL : list, visible));
        // An instance's power, temperature and clocks are its GPU's.
        if (is_named || visible->count > before) TRY(vec_push(&sampling->arena, visible, *gpu));
    }
    return true;
}
