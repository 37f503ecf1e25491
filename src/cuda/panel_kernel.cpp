#include "cuda/panel_kernel.hpp"

#include "cuda/table.hpp"

namespace bmm::cuda {
namespace {

bool has_panels(const Kernel& kernel) {
    return kernel.implementation == widened_weights_kernels().front().implementation ||
           kernel.implementation == converted_kernels().front().implementation;
}

}  // namespace

int64_t panel_bytes(const Kernel& kernel, const Problem& problem) {
    return has_panels(kernel) ? static_cast<const PanelKernel*>(kernel.implementation)->scratch_bytes(problem)
                              : 0;
}

Candidate best_dense_kernel(const Problem& problem, const DeviceProperties& device) {
    const Features needed(problem);
    Candidate best;
    for (const Kernel& kernel : kernel_table()) {
        if (kernel.is_vendor || !kernel.features.includes(needed) || has_panels(kernel)) continue;
        if (kernel.accepts(problem, needed, device))
            best.keep_if_better({&kernel, kernel.implementation->estimate(problem, device)});
    }
    return best;
}

void* stand_in_for_scratch() {
    alignas(16) static char aligned;
    return &aligned;
}

}  // namespace bmm::cuda
