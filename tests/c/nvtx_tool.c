// Stands in for Nsight Systems: an NVTX injection library that prints the ranges. The Python tests compile it against
// NVIDIA's own headers.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name) { return dprintf(1, "push %s\n", name); }

static int pop(void) { return dprintf(1, "pop\n"); }

static void ignore(void) {}

// Like a real tool, it fills in every slot of every module.
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
    static const unsigned sizes[] = {
        [NVTX_CB_MODULE_CORE] = NVTX_CBID_CORE_SIZE,     [NVTX_CB_MODULE_CUDA] = NVTX_CBID_CUDA_SIZE,
        [NVTX_CB_MODULE_OPENCL] = NVTX_CBID_OPENCL_SIZE, [NVTX_CB_MODULE_CUDART] = NVTX_CBID_CUDART_SIZE,
        [NVTX_CB_MODULE_CORE2] = NVTX_CBID_CORE2_SIZE,   [NVTX_CB_MODULE_SYNC] = NVTX_CBID_SYNC_SIZE};
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    const NvtxExportTableVersionInfo *version = get_export_table(NVTX_ETID_VERSIONINFO);
    if (callbacks->struct_size != sizeof *callbacks || version->struct_size != sizeof *version ||
        version->version != NVTX_VERSION)
        return 0;
    version->SetInjectionNvtxVersion(NVTX_VERSION);
    NvtxFunctionTable table;
    for (NvtxCallbackModule module = NVTX_CB_MODULE_SYNC; module >= NVTX_CB_MODULE_CORE; module--) {
        unsigned size;
        if (!callbacks->GetModuleFunctionTable(module, &table, &size) || size != sizes[module]) return 0;
        for (unsigned slot = 1; slot < size; slot++) *table[slot] = ignore;
    }
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
