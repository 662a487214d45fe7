#include "analyze/device/kernel_types.h"

#include "analyze/device/tensor_cores.h"

bool is_plain_fp32_arithmetic(Str kernel) {
    if (str_has_any(kernel, "fmha_cutlassF_f32 fmha_cutlassB_f32")) return true;
    if (uses_tensor_cores(kernel) != 0 ||
        str_has_any(kernel, "half Half fp16 f16 bf16 BFloat bfloat tf32 double gemv maxwell_ kepler_"))
        return false;
    if (str_starts(kernel, "Cijk_")) return str_has_any(kernel, "_S_ _SB_");
    return str_has_any(kernel, "sgemm scudnn f32f32_f32") ||
           (str_has(kernel, "float") && str_has_any(kernel, "grad_engine grad2d_alg grad_alg winograd convolve"));
}

bool is_unaligned_variant(Str kernel) {
    return str_has_any(kernel, "_align1> _align2> _align1_ _align2_") || str_ends(kernel, "_align1") ||
           str_ends(kernel, "_align2");
}
