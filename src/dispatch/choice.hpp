// Kernel choice: pure functions of the problem, a kernel table and the device's properties.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/kernel.hpp"

namespace bmm {

struct Plan {
    const Kernel* kernel = nullptr;
    Estimate estimate{};
};

struct Choice {
    std::span<const Kernel> kernels;
    const DeviceProperties& device;

    const Kernel* find(std::string_view name) const;

    // Without a kernel if this one refuses the problem.
    Plan plan_for(const Kernel& kernel, const Problem& problem) const;

    // The least estimate among the kernels whose names start with `prefix`; without a kernel if all of them
    // refuse.
    Plan cheapest(const Problem& problem, std::string_view prefix = {}) const;

    // Every kernel that accepts the problem, cheapest first.
    std::vector<Plan> ranked(const Problem& problem) const;
};

}  // namespace bmm
