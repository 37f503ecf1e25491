// The CUDA backend's kernel table, gathered from its families.
#pragma once

#include <span>

#include "core/backend/kernel.hpp"

namespace bmm::cuda {

using Kernels = std::span<const Kernel>;

Kernels kernel_table();

Kernels tiny_kernels();
Kernels tiny_vector_kernels();
Kernels gemv_kernels();
Kernels skinny_kernels();
Kernels skinny_deep_kernels();
Kernels weights_kernels();
Kernels widened_weights_kernels();
Kernels simt_kernels();
Kernels mma_16bit_kernels();
Kernels mma_wide_kernels();
Kernels mma_8bit_kernels();
Kernels flat_kernels();
Kernels dmma_kernels();
Kernels dots_kernels();
Kernels small_kernels();
Kernels converted_kernels();
Kernels generic_kernels();
Kernels cublas_kernels();

// Only in a build for sm_90a.
Kernels wgmma_kernels();
Kernels narrow_kernels();

}  // namespace bmm::cuda
