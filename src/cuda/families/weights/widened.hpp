// What the queue must know of the kernel that widens weights.
#pragma once

#include "core/backend/kernel.hpp"

namespace bmm::cuda {

// The scratch that the kernel takes for its panels, or 0 if it is any other.
int64_t widened_panel_bytes(const Kernel& kernel, const Problem& problem);

}  // namespace bmm::cuda
