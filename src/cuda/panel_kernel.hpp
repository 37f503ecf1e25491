// Kernels that restate their inputs in scratch, a panel at a time, and leave the products to other kernels.
#pragma once

#include "core/backend/kernel.hpp"

namespace bmm::cuda {

class PanelKernel : public Implementation {
public:
    virtual int64_t scratch_bytes(const Problem& problem) const = 0;

protected:
    ~PanelKernel() = default;
};

// The scratch that the kernel takes for its panels, or 0 if it has none.
int64_t panel_bytes(const Kernel& kernel, const Problem& problem);

// Of ours that have no panels. The panels have the scratch, so the problem must forbid splitting k.
Candidate best_dense_kernel(const Problem& problem, const DeviceProperties& device);

// For estimates and rehearsals, which look only at its alignment.
void* stand_in_for_scratch();

}  // namespace bmm::cuda
