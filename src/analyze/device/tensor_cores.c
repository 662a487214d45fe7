#include "analyze/device/tensor_cores.h"

// Whether `prefix` occurs with a digit after it.
static bool has_numbered(Str text, const char *prefix) {
    for (const char *found; (found = str_find(text, prefix));) {
        text = str_between(found + strlen(prefix), text.data + text.length);
        if (text.length && is_digit(text.data[0])) return true;
    }
    return false;
}

static bool has_both(Str text, const char *first, const char *second) {
    const char *found = str_find(text, first);
    return found && str_has(str_between(found, text.data + text.length), second);
}

int64_t uses_tensor_cores(Str kernel) {
    if (str_has_any(kernel, "simt ffma")) return 0;
    if (str_has_any(kernel,
                    "h884 s884 h1688 s1688 c1688 i8816 i16832 16816 hmma xmma_gemm xmma_implicit_gemm "
                    "xmma_fprop_implicit_gemm xmma_warp_specialized_implicit_gemm xmma_sparse_gemm xmma_sparse_conv "
                    "conv1x1 conv2d_c1_k1 direct_group dgrad_1x1_stride_2x2 first_layer_wgrad_kernel tensorop "
                    "MmaTensorOp wmma warpgroupsize GMMA flash_fwd_kernel flash_fwd_splitkv_kernel flash_bwd_dq_dk_dv "
                    "FlashAttnFwd FlashAttnBwd< xdl mfma") ||
        str_starts_any(kernel, "nvjet_ fmha attn_fwd _matmul_ogs triton_tem_") ||
        (has_numbered(kernel, "tensor") && has_numbered(kernel, "x")) ||
        (str_starts(kernel, "bmm_") && str_has(kernel, "sm100")) || has_both(kernel, "deep_gemm::", "gemm") ||
        has_both(kernel, "cudnn_generated", "sdpa") || (str_starts(kernel, "Cijk_") && has_numbered(kernel, "_MI")) ||
        (str_starts(kernel, "igemm_") && str_has(kernel, "_gtcx")))
        return 1;
    if (str_has_any(kernel, "sgemm dgemm scudnn gemv fbgemm Cijk_ at::native:: at_cuda_detail")) return 0;
    return str_has_any(kernel, "gemm Gemm GEMM matmul attn attention Fmha cutlass xmma") ? UNKNOWN : 0;
}

bool operator_is_eligible(Str name) {
    if (!str_starts(name, "aten::"))
        return str_starts_any(name, "MmBackward BmmBackward AddmmBackward MvBackward CudnnConvolution");
    name = str_skip(name, strlen("aten::"));
    return str_is_any(name,
                      "mm bmm mv matmul linear addmm addmm_ addbmm baddbmm addmv addr chain_matmul linalg_multi_dot "
                      "_addmm_activation _scaled_mm _int_mm _grouped_mm convolution _convolution convolution_backward "
                      "conv1d conv2d conv3d conv_tbc prelu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell "
                      "_thnn_fused_lstm_cell _thnn_fused_gru_cell") ||
           str_starts_any(name, "conv_transpose cudnn_convolution miopen_convolution _cudnn_rnn") ||
           str_has_any(name, "scaled_dot_product flash_attention efficient_attention cudnn_attention");
}

bool type_is_eligible(Str type) {
    return str_has_any(type, "Conv2D Conv3D MatMul CudnnRNN XlaDot DepthwiseConv2dNative") ||
           str_is_any(type, "Einsum dot dot_general conv_general_dilated convolution");
}

bool may_have_tensor_cores(const Device *device) {
    if (!device || device->major == UNKNOWN) return true;
    return device->major >= (device->is_amd ? 9 : 7);
}
