#include "cuda/table.hpp"

#include <memory>
#include <vector>

namespace bmm::cuda {

Kernels kernel_table() {
    static const auto* const table = [] {
        auto kernels = std::make_unique<std::vector<Kernel>>();
        const auto add = [&](Kernels family) {
            kernels->insert(kernels->end(), family.begin(), family.end());
        };
        add(tiny_kernels());
        add(tiny_vector_kernels());
        add(gemv_kernels());
        add(dots_kernels());
        add(skinny_kernels());
        add(skinny_deep_kernels());
        add(weights_kernels());
        add(widened_weights_kernels());
        add(small_kernels());
        add(simt_kernels());
        add(mma_16bit_kernels());
        add(mma_wide_kernels());
        add(mma_8bit_kernels());
        add(flat_kernels());
        add(dmma_kernels());
#if BMM_BUILT_FOR_SM90A
        add(wgmma_kernels());
        add(narrow_kernels());
#endif
        add(converted_kernels());
        add(generic_kernels());
        add(cublas_kernels());
        return kernels.release();
    }();
    return *table;
}

}  // namespace bmm::cuda
